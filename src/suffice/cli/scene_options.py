"""The options of the commands that take a scene, and how those commands come by its labelled pixels."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Group, Parameter

from suffice.errors import SufficeError
from suffice.io.outputs import check_output
from suffice.io.scene_files import is_scene

if TYPE_CHECKING:
    from suffice.io.tables import Table
    from suffice.io.training import Training
    from suffice.plans.plan import Plan
    from suffice.raster.pixels import Pixels

_LABEL = "the label file"
_GROUP = "the pixel's group"


@dataclass(frozen=True, kw_only=True)
class BandOptions:
    """What a scene does not say of itself.

    Parameters
    ----------
    band_names
        The names of the scene's bands, in order, separated by commas.
    nodata
        The value that marks a pixel with no data. Default: what the file states, or else -9999.
    scale
        For a fitted model: value x scale + offset is in its units. Default: from what the scenes state.
    offset
        See --scale.
    """

    band_names: str | None = None
    nodata: float | None = None
    scale: float | None = None
    offset: float | None = None

    def arguments(self) -> dict[str, Any]:
        """The options that were given, as the library takes them."""
        given = {name: value for name, value in asdict(self).items() if value is not None}
        return given | ({"band_names": [own.strip() for own in self.band_names.split(",")]} if self.band_names else {})


@dataclass(frozen=True, kw_only=True)
class SceneOptions(BandOptions):
    """How a scene and its labels are read.

    Parameters
    ----------
    classes
        A table of each class's value, name and, optionally, colour. Default: the label raster's own.
    attribute
        The attribute of the polygons or points that holds the class.
    layer
        The layer of a GeoPackage.
    unlabelled
        A value of the labels that is no class, such as 0. Repeat for more.
    block
        Validate by square blocks with this side, in pixels. See also --group: field, block, pixel or an attribute.
    """

    classes: str | None = None
    attribute: str | None = None
    layer: str | None = None
    unlabelled: list[str] | None = None
    block: int | None = None

    def apply_to(self, data: str) -> bool:
        """Whether `data` is a scene. For anything else, these options are refused."""
        if data != "-" and is_scene(data):
            return True
        if given := list(self.arguments()):
            raise SufficeError(f"--{given[0].replace('_', '-')} is for a scene, and {data} is none. Leave it out.")
        return False

    def training(
        self,
        image: str,
        label: str,
        group: str | None,
        prices: str | None,
        ignore: Sequence[str],
        categorical: Sequence[str],
        outputs: Sequence[Path | None],
        only: Sequence[str] = (),
    ) -> Training:
        """The labelled pixels, as a table to fit."""
        from suffice.data.names import names_in
        from suffice.io.prices import read_prices, without_features
        from suffice.io.training import Training

        price_list = None if prices is None else read_prices(prices)
        pixels = self._pixels(image, label, group, outputs)
        ignored = names_in(ignore, pixels.X.columns, "--ignore")
        if only:
            ignored += pixels.X.columns.difference(names_in(only, pixels.X.columns, "--features")).tolist()
        features = pixels.X.drop(columns=ignored)
        price_list = without_features(price_list, ignored, features.columns)
        codes = names_in(categorical, features.columns, "--categorical")
        return Training(features, pixels.y, pixels.groups, price_list, codes, {})

    def cases(
        self, plan: Plan, image: str, label: str | None, group: str | None, report: Path | None
    ) -> tuple[AbstractContextManager[Table], str, str | None]:
        """The labelled pixels as an open table in the plan's terms, with the names of its label and group columns."""
        from suffice.data.cells import Notation
        from suffice.io.formats import Typed
        from suffice.io.tables import Table

        if label is None:
            raise SufficeError(f"{image} is a scene. Give --label, with a raster, or polygons or points.")
        pixels = self._pixels(image, label, group, [report], model=plan, spare=report is not None)
        frame = pixels.X.assign(**{_LABEL: pixels.y, _GROUP: pixels.groups})
        source = Typed(list(frame.columns), lambda places, whole: [frame.iloc[:, places]], Notation())
        return nullcontext(Table(source, image)), _LABEL, None if pixels.groups is None else _GROUP

    def _pixels(self, image: str, label: str, group: str | None, outputs: Sequence[Path | None], **more: Any) -> Pixels:
        from suffice.raster.pixels import read_pixels

        pixels = read_pixels(image, label, group=group, **self.arguments(), **more)
        for output in filter(None, outputs):
            check_output(output, [*pixels.files, self.classes])
        return pixels


Bands = Annotated[BandOptions, Parameter(name="*", group=Group("Reading the scene", sort_key=2))]
Scene = Annotated[SceneOptions, Parameter(name="*", group=Group("For a scene", sort_key=4))]
AS_STATED = SceneOptions()
