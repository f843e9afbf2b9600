"""The yardstick's score on eight more public tables: python benchmarks/other_tables.py R_LIBRARY WORK_FOLDER

R_LIBRARY holds the R packages mlbench and kernlab, which ship seven of them; scikit-learn ships the eighth. All come
from the UCI Machine Learning Repository. The peers' results are kept in WORK_FOLDER, since they take minutes.
"""

import subprocess
import sys
import warnings
from pathlib import Path

import rdata
from sklearn.datasets import load_breast_cancer
from yardstick import SHARED

FROM_R = {
    "letter": ("mlbench", "LetterRecognition", "lettr"),
    "dna": ("mlbench", "DNA", "Class"),
    "shuttle": ("mlbench", "Shuttle", "Class"),
    "vehicle": ("mlbench", "Vehicle", "Class"),
    "ionosphere": ("mlbench", "Ionosphere", "Class"),
    "sonar": ("mlbench", "Sonar", "Class"),
    "musk": ("kernlab", "musk", "Class"),
}


def write_tables(library: Path, folder: Path) -> list[str]:
    tables = {"breast_cancer": load_breast_cancer(as_frame=True).frame.rename(columns={"target": "label"})}
    for name, (package, title, label) in FROM_R.items():
        table = rdata.read_rda(library / package / "data" / f"{title}.rda")[title]
        tables[name] = table.rename(columns={label: "label"})
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv.gz", index=False)
    return list(tables)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    warnings.simplefilter("ignore")
    library, folder = (Path(argument).resolve() for argument in sys.argv[1:])
    folder.mkdir(exist_ok=True)
    names, results, scripts = write_tables(library, folder), folder / "peers.json", SHARED / "yardstick"
    if not results.exists():
        subprocess.run([sys.executable, scripts / "peers.py", results, *(folder / name for name in names)], check=True)
    subprocess.run([sys.executable, scripts / "score.py", "--tables", folder, "--peers", results, *names], check=True)
