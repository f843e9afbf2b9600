"""suffice map"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from suffice.cli.cases import load_plan
from suffice.cli.options import NO_GOAL, Goal, Seed
from suffice.cli.scene_options import BandOptions, Bands
from suffice.cli.terminal import say, show, show_table
from suffice.errors import SufficeError, listed
from suffice.report.tables import TextTable
from suffice.report.wording import amount, percent

if TYPE_CHECKING:
    from suffice.raster.summary import MapSummary

_AS_STATED = BandOptions()


def map(
    model: str,
    image: str | None = None,
    /,
    *,
    output: Annotated[Path, Parameter(alias="-o")],
    clusters: int | None = None,
    fields: str | None = None,
    class_only: bool = False,
    no_preview: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    seed: Seed = 0,
    goal: Goal = NO_GOAL,
    bands: Bands = _AS_STATED,
) -> None:
    """Classify every pixel of a scene, and write a map with a PNG preview.

    Parameters
    ----------
    model
        A file that fit wrote. Leave it out with --clusters.
    image
        GeoTIFF or ENVI; or a folder or a quoted pattern, with a file per band.
    output
        The GeoTIFF to write. Its bands are class and confidence. The count of bands used goes beside it.
    clusters
        With no model and no labels: map this many clusters of the scene's pixels.
    fields
        Polygons. All the pixels of each get the class that most of them have.
    class_only
        Write neither the confidence nor the count of bands used.
    no_preview
        Write no PNG.
    jobs
        The number of threads.
    scheduler
        The address of a Dask scheduler whose workers see the scene at the same path.
    seed
        The seed of the clustering.
    """
    if (clusters is None) == (image is None):
        raise SufficeError("Give a model and an image; or, with --clusters K, only an image.")
    if clusters is not None and (goal != NO_GOAL or bands.scale is not None or bands.offset is not None):
        raise SufficeError("Goals, limits, --scale and --offset are for a model. Leave them out with --clusters.")

    from suffice.raster.scenes import map_clusters, map_files, map_scene

    files = map_files(output, class_only, not no_preview, [model, goal.mistake_costs])
    settings: dict[str, Any] = bands.arguments() | {"class_only": class_only, "preview": not no_preview}
    settings |= {"fields": fields, "n_jobs": jobs, "scheduler": scheduler}
    if clusters is not None:
        summary = map_clusters(model, clusters, output, random_state=seed, **settings)
    else:
        assert image is not None
        summary = map_scene(load_plan(Path(model), goal), image, output, **settings)
    say(f"Saved {', '.join(str(file) for file in files.names if file.suffix != '.xml')}.")
    _show_map(summary, clustered=clusters is not None)


def _show_map(summary: MapSummary, clustered: bool) -> None:
    legend = summary.legend
    needed = summary.bands_needed
    lines = [*summary.classes[["value", "pixels"]].itertuples(), ("undecided", legend.undecided, summary.undecided)]
    hectares = summary.hectares
    show(f"{summary.pixels:,} pixels with data, and {summary.nodata:,} with none (value {legend.nodata}).")
    table = TextTable(
        ["class", "value", "pixels", "share", "hectares"],
        [
            [name, value, f"{count:,}", percent(count / max(1, summary.pixels)), amount(hectares[value])]
            for name, value, count in lines
        ],
    )
    show_table(*table.part(1, 5 if hectares.sum() > 0 else 4))
    show()
    if summary.unfamiliar:
        show(f"Pixels that are unlike any training pixel, and got no class of their own: {summary.unfamiliar:,}.")
        show("Look for cloud, shadow, a border that needs --nodata, or ground that has no labels.")
    if clustered:
        show("Clusters are pixels that look alike. They are no classes until you have checked them on the ground.")
        return
    show(f"Distinct bands needed: {len(needed)} of {summary.scene_bands}. Mean per pixel: {summary.mean_bands:.2f}.")
    show("For a stored image or a fixed sensor only the first is a saving. Fit with --max-features to cap it.")
    show(f"Read {len(summary.bands_read)} bands, and needed {listed(needed, 50) or 'none'}.")
