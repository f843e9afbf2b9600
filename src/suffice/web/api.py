"""What the API says about a plan and a case, and its OpenAPI description."""

import json
import math
from typing import Annotated, Any, Literal

from pydantic import Field

from suffice.data.links import ARRIVES, AT_START
from suffice.errors import either
from suffice.plans.decisions import REASONS, Option
from suffice.plans.live.case import Case
from suffice.plans.live.orders import order_for
from suffice.plans.live.request import Shape, StoredCase, Value
from suffice.plans.table import TablePlan

_NAMED_CLASSES = 6
Label = str | float | bool
Proba = Annotated[list[float], Field(description="In the order of the model's classes")]


def about_plan(plan: TablePlan, name: str, purpose: str | None) -> dict[str, Any]:
    columns = plan.columns
    classes = [str(label) for label in plan.classes_]
    among = either(classes) if len(classes) <= _NAMED_CLASSES else f"one of {len(classes)} classes"
    return {
        "name": name,
        "purpose": purpose
        or f"Decides {columns.about.target or 'each case'}: {among}. It asks only for tests worth their price.",
        "plan": plan.decision_policy.fingerprint,
        "risk_of": plan.classes_.tolist()[plan.risk_class] if len(classes) == 2 else None,
        "classes": plan.classes_.tolist(),
        "features": [_feature(plan, column) for column in range(len(columns.names)) if column not in columns.derived],
        "held_out": {"accuracy": plan.point.accuracy, "cost": plan.estimate_.cost},
        "promise": None if plan.promise_ is None else str(plan.promise_),
    }


def _feature(plan: TablePlan, column: int) -> dict[str, Any]:
    columns = plan.columns
    name = plan.columns.names[column]
    names = columns.about.codes.get(name, {})
    span = [columns.low.item(column), columns.high.item(column)]
    return {
        "name": name,
        "unit": columns.units.get(name),
        "description": columns.descriptions.get(name),
        "categories": columns.choices(name) if name in columns.categories else None,
        "has_rare_values": columns.has_rare_values(name),
        "range": None if name in columns.categories or not math.isfinite(sum(span)) else span,
        "choices": [{"value": own, "name": names.get(own, own)} for own in columns.choices(name)] or None,
        "used": name in columns.used,
        "at_start": bool(plan.costs.links.size and plan.costs.links[column, ARRIVES] == AT_START),
    }


def about_case(case: Case) -> dict[str, Any]:
    decision = case.decision
    done = (name := case.ask()) is None
    return {
        "ask": name,
        "ask_all": case.ask_all(),
        "options": [vars(option) for option in case.options()],
        "proba": decision.proba.tolist(),
        "cost": decision.cost,
        "steps": [vars(step) | {"proba": step.proba.tolist()} for step in decision.steps],
        "audited": decision.audited,
        "decision": {own: getattr(decision, own) for own in Decision.model_fields} if done else None,
    } | ({"log": json.loads(case.log().to_json(orient="records", double_precision=15))[0]} if done and case.key else {})


def explained(case: Case) -> dict[str, Any]:
    """For a person. It takes far longer than `about_case`."""
    history, columns = case.history, case.plan.columns
    explanation = case.explain()
    order = order_for(history, history.wanted) if history.wanted >= 0 else None
    asked = (column for column in range(len(columns.names)) if column not in columns.derived)
    return about_case(case) | {
        "plan": case.plan.decision_policy.fingerprint,
        "explanation": vars(explanation) | {"changes": [own._asdict() for own in explanation.changes]},
        "order": order and order._asdict(),
        "prices": {columns.names[column]: history.price(column) for column in asked},
    }


class Choice(Shape):
    value: str
    name: str


class Feature(Shape):
    name: str
    unit: str | None
    description: str | None
    categories: list[str] | None
    has_rare_values: bool = Field(description="Whether it also takes values that are too rare to be listed")
    range: list[float] | None = Field(description="Approximately that of the training rows")
    choices: list[Choice] | None = Field(description="Of a category, a flag or a small count")
    used: bool = Field(description="Whether the plan can ask for it")
    at_start: bool


class HeldOut(Shape):
    accuracy: float
    cost: float


class Model(Shape):
    name: str
    purpose: str
    plan: str = Field(description="Changes with the fit and the goal")
    risk_of: Label | None = Field(description="Of two classes, the one whose probability is the risk")
    classes: list[Label]
    features: list[Feature]
    held_out: HeldOut
    promise: str | None


class Step(Shape):
    feature: str
    value: Value
    price: float
    proba: Proba
    source: Literal["asked", "unasked", "known", "derived", "audit", "model"]
    used: bool
    warning: str | None


class Decision(Shape):
    label: Label
    reason: str = Field(json_schema_extra={"enum": REASONS.tolist()})
    caveats: list[str]
    score: float | None = Field(description="Of an imitation: an estimate of the model's score")
    score_interval: list[float] | None


class Answer(Shape):
    ask: str | None = Field(description="The feature to measure next; null when the case is over")
    ask_all: list[str] = Field(description="That feature, with the rest of its panel or round")
    options: list[Option] = Field(description="The best next measurements. Gains are in bits")
    proba: Proba
    cost: float
    steps: list[Step]
    audited: bool = Field(description="Whether the case measures everything once it is decided")
    decision: Decision | None
    log: dict[str, Value] = Field({}, description="Its row of the log, once a case with a key is over")


class Change(Shape):
    results: str
    label: Label


class Explanation(Shape):
    sentences: list[str]
    feature: str | None
    chance: float | None = Field(description="About how likely the next result is to change the answer")
    changes: list[Change]


class Order(Shape):
    name: str
    price: float
    features: list[str]


class Explained(Answer):
    plan: str
    explanation: Explanation
    order: Order | None = Field(description="The set-up or panel that the next value comes from, if it is still to do")
    prices: dict[str, float]


class Refusal(Shape):
    error: str


def openapi(version: str) -> dict[str, Any]:
    faults = {
        "400": "The body is not JSON",
        "408": "The body came too slowly",
        "413": "The body is too large",
        "415": "The content type is not application/json",
        "421": "The Host header is not this server's",
        "422": "A wrong shape, feature or value",
    }
    refusals = {status: _json(meaning, Refusal) for status, meaning in faults.items()}
    model = {
        "operationId": "model",
        "responses": {"200": _json("The classes and features", Model), "421": refusals["421"]},
    }
    case = {
        "operationId": "case",
        "requestBody": _json("The values so far", StoredCase) | {"required": True},
        "responses": {"200": _json("The next measurement, or the decision", Answer)} | refusals,
    }
    explain = case | {
        "operationId": "explain",
        "responses": {"200": _json("The same, with reasons", Explained)} | refusals,
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "suffice", "version": version, "description": "Stateless: send the whole case each time."},
        "paths": {"/api/model": {"get": model}, "/api/case": {"post": case}, "/api/explain": {"post": explain}},
    }


def _json(description: str, shape: type[Shape]) -> dict[str, Any]:
    schema = shape.model_json_schema()
    parts = schema.pop("$defs", {})
    return {"description": description, "content": {"application/json": {"schema": _inlined(schema, parts)}}}


def _inlined(node: Any, parts: dict[str, Any]) -> Any:
    """With each reference replaced by what it names, so that a schema can be used on its own."""
    if isinstance(node, list):
        return [_inlined(own, parts) for own in node]
    if not isinstance(node, dict):
        return node
    if "$ref" in node:
        return _inlined(parts[node["$ref"].rpartition("/")[2]], parts)
    return {key: _inlined(own, parts) for key, own in node.items()}
