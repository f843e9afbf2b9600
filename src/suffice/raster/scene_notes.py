"""What a model remembers of the scene that it was fitted on. It is kept as JSON, in `Columns.scene`."""

import json
from dataclasses import asdict, dataclass, field

from suffice.errors import SufficeError

Colour = tuple[int, int, int]


@dataclass(frozen=True)
class SceneNotes:
    """A model that was fitted on a table has the defaults."""

    named: bool = True  # False if the bands' names were only their numbers
    order: tuple[str, ...] = ()  # all the scene's bands, also those left out
    # By band:
    scaling: dict[str, tuple[float, float]] = field(default_factory=dict)  # scale and offset
    wavelengths: dict[str, float] = field(default_factory=dict)
    # By class:
    values: dict[str, int] = field(default_factory=dict)
    colours: dict[str, Colour] = field(default_factory=dict)

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> SceneNotes:
        if not text:
            return cls()
        try:
            own = json.loads(text)
            return cls(
                bool(own["named"]),
                tuple(map(str, own["order"])),
                {name: (float(scale), float(offset)) for name, (scale, offset) in own["scaling"].items()},
                {name: float(length) for name, length in own["wavelengths"].items()},
                {name: int(value) for name, value in own["values"].items()},
                {name: (r & 255, g & 255, b & 255) for name, (r, g, b) in own["colours"].items()},
            )
        except (AttributeError, LookupError, OverflowError, TypeError, ValueError) as error:
            raise SufficeError(f"The model's record of its scene is damaged ({error}). Fit it again.") from None
