"""The shape of a stored case, which is also the HTTP request. Imported only on use, since pydantic is slow to load."""

import json
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, StrictInt, StrictStr, ValidationError, WithJsonSchema

from suffice.errors import SufficeError

_EXAMPLE = 'A case is JSON like {"known": {"age": 63}, "measured": [{"feature": "chol", "value": 233}]}.'
# What a value may be depends on its feature, so the case checks it.
Value = Annotated[
    Any, WithJsonSchema({"type": ["number", "string", "boolean", "null"], "description": "null if it was unavailable"})
]


class Shape(BaseModel):
    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True)


class Measurement(Shape):
    feature: StrictStr
    value: Value


class StoredCase(Shape):
    known: dict[Any, Value] = Field({}, description="Free values, known beforehand")
    measured: list[Measurement] = Field([], strict=True, description="Paid values, in the order taken")
    key: StrictStr | StrictInt | None = Field(None, description="The case's own, which decides whether it is audited")


def read_case(stored: Any) -> StoredCase:
    """From JSON or a mapping. An error says where the fault is, and never what value was there."""
    try:
        return StoredCase.model_validate(json.loads(stored) if isinstance(stored, str | bytes) else stored)
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, fault["loc"])) or "the top level"
        raise SufficeError(f"{fault['msg']}, at {place:.60}. {_EXAMPLE}") from None
    except ValueError, RecursionError:
        raise SufficeError(f"This is not JSON. {_EXAMPLE}") from None
