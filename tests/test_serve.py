import json
import socket
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection

import jsonschema
import pytest
from live_samples import fitted, served, trail, ward
from test_live import gappy

import suffice
from suffice.cli import main
from suffice.web.app import MOST_BYTES

JSON = {"Content-Type": "application/json"}


@pytest.fixture(scope="module")
def model_file(tmp_path_factory):
    suffice.save(fitted("linked"), path := tmp_path_factory.mktemp("served") / "model")
    return path


@pytest.fixture(scope="module")
def port(model_file):
    """After all the tests' requests, good and bad, the server must have printed no value and no error."""
    with served(model_file) as (port, printed):
        yield port
    assert [line for line in "".join(printed).splitlines() if not line.startswith(("Serving", "Compiling"))] == []


def call(port, path, body=None, headers=JSON):
    with closing(HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
        connection.request("GET" if body is None else "POST", path, body, headers)
        reply = connection.getresponse()
        return reply.status, json.loads(reply.read())


def over_http(port, cells):
    measured, answers = [], []
    while True:
        status, answer = call(port, "/api/case", json.dumps({"measured": measured}))
        assert status == 200
        answers.append(answer)
        if answer["ask"] is None:
            return answers
        measured.append({"feature": answer["ask"], "value": cells[answer["ask"]]})


def test_fifty_clients_at_once_get_the_steps_of_a_live_case_and_the_decision_of_a_batch(port):
    model, table, together = fitted("linked"), gappy(50, seed=1), threading.Barrier(50)
    cases, batch = json.loads(table.to_json(orient="records")), model.decide(table)

    def client(cells):
        together.wait(30)
        return over_http(port, cells)[-1]

    with ThreadPoolExecutor(50) as pool:
        answers = list(pool.map(client, cases))
    for row, (cells, answer) in enumerate(zip(cases, answers, strict=True)):
        steps = [(step["feature"], step["value"], step["price"], step["proba"]) for step in answer["steps"]]
        assert steps == trail(model.run(cells.get).steps)
        assert (answer["decision"]["label"], answer["decision"]["reason"]) == (batch.label[row], batch.reason[row])
        assert (answer["cost"], answer["proba"]) == (batch.cost[row], pytest.approx(batch.proba[row].tolist()))


def test_answers_match_the_openapi_description(port):
    paths = call(port, "/openapi.json")[1]["paths"]

    def check(value, part):
        jsonschema.validate(value, part["content"]["application/json"]["schema"])

    check(call(port, "/api/model")[1], paths["/api/model"]["get"]["responses"]["200"])
    post = paths["/api/case"]["post"]
    for answer in over_http(port, ward(1, seed=2)[0].assign(sex=None, weight=7000.0).loc[0].to_dict()):
        check(answer, post["responses"]["200"])
    for case in ("{}", json.dumps({"known": ward(1, seed=2)[0].drop(columns="bmi").loc[0].to_dict()})):
        check(call(port, "/api/explain", case)[1], paths["/api/explain"]["post"]["responses"]["200"])
    case = fitted("linked").start({"age": 50})
    case.unavailable("scan")
    check(json.loads(case.to_json()), post["requestBody"])
    assert call(port, "/api/case", case.to_json())[1]["ask"] == case.ask()


@pytest.mark.parametrize(
    ("body", "headers", "status"),
    [
        ("{", JSON, 400),
        (b"\xff\xfe\xfd", JSON, 400),
        ("[" * 100_000, JSON, 400),
        ("[]", JSON, 422),
        ('"{}"', JSON, 422),
        ('{"age": 50}', JSON, 422),
        ('{"known": []}', JSON, 422),
        ('{"known": {"age": "old"}}', JSON, 422),
        ('{"known": {"age": 1e999}}', JSON, 422),
        ('{"known": {"age": {}}}', JSON, 422),
        ('{"known": {"\\ud800": 1}}', JSON, 422),
        ('{"measured": [{"feature": [], "value": 1}]}', JSON, 422),
        ('{"known": {"age": 1}, "measured": [{"feature": "age", "value": 1}]}', JSON, 422),
        ("{}", {"Content-Type": "text/plain"}, 415),
        ("", JSON | {"Content-Length": str(10**9)}, 413),
        ([b" " * MOST_BYTES, b"{}"], JSON, 413),
        ("{}", JSON | {"Host": "elsewhere.example"}, 421),
        ("{}", JSON | {"Host": "localhost.elsewhere.example:80"}, 421),
    ],
    ids=lambda value: str(value)[:14],
)
def test_bad_requests_are_refused(port, body, headers, status):
    found, answer = call(port, "/api/case?age=63", body, headers)
    assert (found, list(answer)) == (status, ["error"])


def test_a_wrong_shape_is_located_and_its_value_is_not_repeated():
    with pytest.raises(suffice.SufficeError, match=r"measured\.0\.value") as refusal:
        fitted("linked").resume({"measured": [{"feature": "age", "result": 987}]})
    assert "987" not in "".join(traceback.format_exception(refusal.value, limit=0))


def test_an_extreme_value_is_flagged_in_the_answer_alone(port):
    status, answer = call(port, "/api/case", '{"known": {"age": 1e308, "weight": 1e308, "height": 1e-300}}')
    assert status == 200
    assert "far outside" in answer["steps"][0]["warning"]
    assert sum(answer["proba"]) == pytest.approx(1)


def test_a_busy_port_is_explained(model_file, capsys):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        assert main(["serve", str(model_file), "--port", str(busy.getsockname()[1])]) == 1
    assert "Give another --port" in capsys.readouterr().err
