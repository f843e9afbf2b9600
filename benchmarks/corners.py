"""Every estimator and command beside its peer, on one thread: python benchmarks/corners.py [PATTERN]

Each job runs on one case, on the usual count and on ten times that. The data is generated here and served for nothing
else. PATTERN is a regular expression for the jobs to run. Linux only.
"""

import compileall
import http.client
import json
import logging
import os
import pickle
import re
import socket
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path

os.environ |= dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"), "1")

import joblib
import lightgbm
import pandas as pd
import spectral
from corner_data import clips, csv, folder_of_clips, long_csv, recording, scene, series, table
from processes import Cost, of_call, of_command
from sklearn.base import clone
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.ensemble import BaggingClassifier
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.neighbors import KNeighborsClassifier
from yardstick import peers, tasks

import suffice

ALL, MANY, ONCE = (0, 1, 10), (1, 10), (1,)  # multiples of the usual size; 0 is one case
SUFFICE, PEER = (
    (sys.executable, "-m", "suffice"),
    (sys.executable, Path(__file__).with_name("corner_peers.py").resolve()),
)
QDA = QuadraticDiscriminantAnalysis(solver="eigen", shrinkage=0.01)
TUNED_QDA = GridSearchCV(QDA, {"shrinkage": [0.001, 0.01, 0.1, 0.3]})
ESTIMATORS = {
    "SequentialClassifier": (lightgbm.LGBMClassifier(n_jobs=1, verbose=-1), "LightGBM"),
    "SPRTClassifier": (TUNED_QDA, "QDA"),
    "GaussianBayes": (TUNED_QDA, "QDA"),
    "AutomatonClassifier": (GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [1, 5, 15]}), "nearest neighbours"),
    "DAIDClassifier": (GridSearchCV(BaggingClassifier(QDA, 24, max_features=11, bootstrap=False), {}), "bagged QDA"),
}
Measure = Callable[[int], Cost]
Job = tuple[str, tuple[int, ...], Measure, str, Measure | None]


@cache
def fitted(name: str) -> tuple[object, object]:
    """Ours and the peer's. Both are used once, so that no compiling is timed."""
    ours, peer = getattr(suffice, name)().fit(*table(1)), clone(ESTIMATORS[name][0]).fit(*table(1))
    for own in (ours, peer := getattr(peer, "best_estimator_", peer)):
        own.predict(table(1)[0])
    return ours, peer


@cache
def saved() -> tuple[str, str]:
    ours, peer = fitted("SequentialClassifier")
    suffice.save(ours, "model.suffice")
    joblib.dump(peer, "model.joblib")
    peer.booster_.save_model("model.txt")
    ours.run(table(0)[0].iloc[0].get)
    return "model.suffice", "model.txt"


def saved_sprt() -> str:
    suffice.save(fitted("SPRTClassifier")[0], "sprt.suffice")
    return "sprt.suffice"


def call(make: Callable[[int], Callable[[], object]]) -> Measure:
    """`make` does what is not to be timed."""
    return lambda times: of_call(make(times))


def command(make: Callable[[int], tuple], given: bytes = b"") -> Measure:
    return lambda times: of_command(make(times), given)


def subset_search(times: int) -> Callable[[], object]:
    (X, y), prices = table(times), pd.DataFrame({"cost": 1.0, "group": None}, table(1)[0].columns)
    return peers.Peers(tasks.Task(X, y, *table(1, new=True), prices)).fixed_subset


def in_python() -> Iterator[Job]:
    def fit(name: str, times: int) -> Callable[[], object]:
        return partial(clone(fitted(name)[0]).fit, *table(times))

    def peer_fit(name: str, times: int) -> Callable[[], object]:
        """A fit here is tuned, and also judged on folds. The Gaussians are tuned afresh within each fold."""
        peer = clone(ESTIMATORS[name][0])
        if ESTIMATORS[name][0] is TUNED_QDA:
            return lambda: (cross_validate(peer, *table(times)), peer.fit(*table(times)))
        return partial(peer.fit, *table(times))

    def predict(name: str, side: int, times: int) -> Callable[[], object]:
        return partial(fitted(name)[side].predict, table(times, new=True)[0])

    for name, (_, peer) in ESTIMATORS.items():
        if name == "SequentialClassifier":
            yield f"{name}.fit", MANY, call(partial(fit, name)), "subset search", call(subset_search)
        else:
            yield f"{name}.fit", MANY, call(partial(fit, name)), f"{peer}, on folds", call(partial(peer_fit, name))
        yield f"{name}.predict", ALL, call(partial(predict, name, 0)), peer, call(partial(predict, name, 1))
    selectors = suffice.SubsetSelector(5), SequentialFeatureSelector(QDA, n_features_to_select=5)
    ours, peer = (call(lambda times, own=own: partial(own.fit, *table(times))) for own in selectors)
    yield "SubsetSelector.fit", MANY, ours, "SequentialFeatureSelector", peer
    ours = call(lambda _: partial(suffice.load, saved()[0]))
    yield "load", ONCE, ours, "joblib, LightGBM", call(lambda _: saved() and partial(joblib.load, "model.joblib"))
    ours = call(lambda _: partial(suffice.save, fitted("SequentialClassifier")[0], "copy"))
    peer = call(lambda _: partial(joblib.dump, fitted("SequentialClassifier")[1], "copy"))
    yield "save", ONCE, ours, "joblib, LightGBM", peer
    yield "at", ONCE, call(lambda _: partial(fitted("SequentialClassifier")[0].at, budget=3)), "", None


def in_production() -> Iterator[Job]:
    def imitate(times: int) -> Callable[[], object]:
        return partial(suffice.imitate, fitted("SequentialClassifier")[1], table(times, new=True)[0], agreement=0.95)

    def monitor(times: int) -> Callable[[], object]:
        model, log = fitted("SequentialClassifier")[0], f"log-{times}.csv"
        for _ in range(10):
            model.decide(table(times, new=True)[0], log=log)
        return partial(suffice.monitor, model, log)

    yield "imitate", MANY, call(imitate), "", None
    yield "monitor", MANY, call(monitor), "", None


def at_the_command_line() -> Iterator[Job]:
    for job in ("predict", "evaluate"):
        ours = command(lambda times, job=job: (*SUFFICE, job, saved()[0], csv(times, True)))
        peer = command(lambda times, job=job: (*PEER, job, saved()[1], csv(times, True)))
        yield f"suffice {job}", ALL, ours, "pandas, LightGBM", peer
    ours = command(lambda times: (*SUFFICE, "select", csv(times), "--label", "label", "-k", 5))
    yield "suffice select", MANY, ours, "SequentialFeatureSelector", command(lambda n: (*PEER, "select", csv(n), 5))
    ours = command(lambda _: (*SUFFICE, "ask", saved()[0]), b"1\n" * 30)
    yield "suffice ask", (0,), ours, "pandas, LightGBM", command(lambda _: (*PEER, "predict", saved()[1], csv(0, True)))
    alone = {
        "fit": (MANY, lambda times: ("fit", csv(times), "--label", "label", "-o", "copy")),
        "compare": (MANY, lambda times: ("compare", csv(times), "--methods", "knn,fisher,daid,automaton,bayes,sprt")),
        "evaluate --report": (MANY, lambda times: ("evaluate", saved()[0], csv(times, True), "--report", "page.html")),
        "predict, 1 GB of CSV, sprt": (ONCE, lambda _: ("predict", saved_sprt(), long_csv())),
        "chart": (ONCE, lambda _: ("chart", saved()[0])),
        "demo": (ONCE, lambda _: ("demo",)),
        "reproduce": (ONCE, lambda _: ("reproduce", "automaton")),
        "--help": (ONCE, lambda _: ("--help",)),
    }
    for name, (sizes, make) in alone.items():
        yield f"suffice {name}", sizes, command(lambda times, make=make: (*SUFFICE, *make(times))), "", None


def on_a_new_machine() -> Iterator[Job]:
    """In this order, with one cache of kernels that starts empty."""
    fresh = "env", "NUMBA_CACHE_DIR=kernels", *SUFFICE
    jobs = {
        "fit": lambda: ("fit", csv(1), "--label", "label", "-o", "first"),
        "ask": lambda: ("ask", "first"),
        "evaluate --report": lambda: ("evaluate", "first", csv(1, True), "--report", "page.html"),
    }
    for name, make in jobs.items():
        measure = partial(lambda make, _: of_command((*fresh, *make()), b"1\n" * 30, runs=1), make)
        yield f"suffice {name}, first use", ONCE, measure, "", None


@cache
def early(sound: bool) -> suffice.EarlyClassifier:
    X, y = clips(1) if sound else series(1)
    model = suffice.EarlyClassifier(suffice.SpeechFrontEnd() if sound else None).fit(X, y)
    model.predict(X)
    suffice.save(model, f"early-{sound}")
    return model


def on_signals() -> Iterator[Job]:
    """TEASER needs an environment of its own, so sequences.py is where it is timed."""
    for name, sound, data in (("series", False, series), ("speech", True, clips)):
        fit = call(lambda times, sound=sound, data=data: partial(clone(early(sound)).fit, *data(times)))
        yield f"EarlyClassifier.fit, {name}", MANY, fit, "", None
        predict = call(lambda times, sound=sound, data=data: partial(early(sound).predict, data(times, True)[0]))
        yield f"EarlyClassifier.predict, {name}", ALL, predict, "", None
    fit = command(lambda times: early(True) and (*SUFFICE, "fit", folder_of_clips(times), "-o", "copy"))
    yield "suffice fit, clips", MANY, fit, "", None
    predict = command(lambda times: early(True) and (*SUFFICE, "predict", "early-True", folder_of_clips(times, True)))
    yield "suffice predict, clips", ALL, predict, "", None
    listen = command(lambda _: early(True) and (*SUFFICE, "listen", "early-True", folder_of_clips(0, True) / "0/0.wav"))
    yield "suffice listen", (0,), listen, "", None
    yield "listen", MANY, call(lambda times: partial(list, early(True).listen(recording(times)))), "", None


@cache
def for_maps(name: str) -> str:
    X, y = table(1)
    suffice.save(getattr(suffice, name)().fit(X.to_numpy(), y), name)
    classes = spectral.create_training_classes(X.to_numpy()[None], y[None] + 1)
    Path("spectral.pickle").write_bytes(pickle.dumps(spectral.GaussianClassifier(classes)))
    return name


def on_scenes() -> Iterator[Job]:
    peer = command(lambda times: (*PEER, "map_scene", "spectral.pickle", scene(times)))
    for method, name in (("sprt", "SPRTClassifier"), ("default", "SequentialClassifier")):
        ours = command(
            lambda times, name=name: (*SUFFICE, "map", for_maps(name), scene(times), "-o", "map.tif", "--no-preview")
        )
        yield f"suffice map, {method}", MANY, ours, "Spectral Python", peer
    ours = command(lambda times: (*SUFFICE, "map", scene(times), "--clusters", 8, "-o", "map.tif", "--no-preview"))
    yield "suffice map --clusters", MANY, ours, "Spectral Python", command(lambda n: (*PEER, "cluster", scene(n), 8))


def requests(start: Callable[[int], tuple], features: int, times: int) -> Cost:
    """Cases of this many values, one after another on one connection, to a server on this machine."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    rows = table(1, new=True)[0].iloc[: max(1, 100 * times), :features].to_dict("records")
    bodies = [json.dumps({"measured": [{"feature": at, "value": own} for at, own in row.items()]}) for row in rows]
    with subprocess.Popen(list(map(str, start(port))), stderr=subprocess.DEVNULL) as server:
        try:
            connection, passes = http.client.HTTPConnection("127.0.0.1", port), []
            for _ in range(600):
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.1)
            for _ in range(3 if times else 200):
                begun = time.perf_counter()
                for body in bodies:
                    connection.request("POST", "/api/case", body.encode(), {"Content-Type": "application/json"})
                    assert b"proba" in connection.getresponse().read()
                passes.append(time.perf_counter() - begun)
            peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.pid}/status").read_text())
            return Cost(min(passes), int(peak[1]) / 1024)
        finally:
            server.terminate()


def over_http() -> Iterator[Job]:
    ours = partial(requests, lambda port: (*SUFFICE, "serve", saved()[0], "--port", port), 4)
    peer = partial(requests, lambda port: (*PEER, "serve", saved()[1], port), 30)
    yield "POST /api/case", ALL, ours, "Starlette, LightGBM", peer


def report(name: str, sizes: tuple[int, ...], ours: Measure, peer_name: str, peer: Measure | None) -> None:
    seconds, ratios, peaks = (dict.fromkeys(ALL, "") for _ in range(3))
    costs = {}
    for times in sizes:
        costs[times] = own = ours(times)
        seconds[times], peaks = (
            f"{own.seconds:.2g}" if own.seconds < 10 else f"{own.seconds:.0f}",
            f"{own.megabytes:.0f}",
        )
        if peer is not None:
            other = peer(times)
            ratio = other.seconds / own.seconds
            ratios[times], peaks = f"{ratio:.{1 + (ratio < 0.1)}f}", f"{peaks} ({other.megabytes:.0f})"
    growth = f"{costs[10].seconds / costs[1].seconds:.1f}" if 10 in costs else ""
    cells = " / ".join(filter(None, seconds.values())), growth, peer_name, " / ".join(filter(None, ratios.values()))
    print(f"| `{name}` | {' | '.join(cells)} | {peaks} |", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable()
    compileall.compile_dir(Path(suffice.__file__).parent, quiet=1)  # as pip does, for the peers too
    print("| Job | Seconds | Growth | Peer | Speed beside it | Peak MB (the peer's) |\n" + "| --- " * 6 + "|")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        groups = in_python, in_production, at_the_command_line, on_a_new_machine, on_signals, on_scenes, over_http
        for job in (job for group in groups for job in group()):
            if re.search(sys.argv[1] if sys.argv[1:] else "", job[0]):
                report(*job)
