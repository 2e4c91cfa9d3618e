"""`shoal mahout`: Mahout's commands, with its flags."""

import re
import warnings
from dataclasses import dataclass
from typing import Annotated, Any

import typer
from typer import Option
from typer.core import TyperCommand

from shoal.cli.options import subcommand
from shoal.cli.terminal import Status, printable, say

app = typer.Typer(no_args_is_help=True, help="Run Mahout's kmeans, fkmeans and clusterdump, with no Hadoop.")


def _flag(*names: str, value: str = " ", help: str) -> Any:
    return Option(*names, metavar=value, help=help, show_default=False)


@dataclass(frozen=True, kw_only=True)
class Hadoop:
    """What Mahout's own commands accept to no effect, and settings for Hadoop."""

    temp_dir: Annotated[str | None, Option("--tempDir", hidden=True)] = None
    start_phase: Annotated[int | None, Option("--startPhase", hidden=True)] = None
    end_phase: Annotated[int | None, Option("--endPhase", hidden=True)] = None
    settings: Annotated[list[str] | None, Option("-D", hidden=True)] = None

    def check(self) -> None:
        for setting in self.settings or ():
            if "weight" in setting.partition("=")[0].lower():
                raise ValueError(f"-D{setting} would change the measure, whose weights are always 1 here")
        if self.settings:
            warnings.warn(f"no Hadoop runs, so -D{' -D'.join(self.settings)} has no effect", stacklevel=2)


@dataclass(frozen=True, kw_only=True)
class Shared:
    """The flags of both k-means commands."""

    input: Annotated[
        str, _flag("-i", "--input", value="PATH", help="A SequenceFile of vectors, or a folder.")
    ]
    output: Annotated[str, _flag("-o", "--output", value="DIR", help="Where the results go.")]
    clusters: Annotated[
        str, _flag("-c", "--clusters", value="PATH", help="The initial clusters; with -k, where they go.")
    ]
    max_iter: Annotated[int, _flag("-x", "--maxIter", value="N", help="The most iterations.")]
    k: Annotated[int | None, _flag("-k", "--numClusters", value="N", help="Start from N random rows.")] = None
    measure: Annotated[
        str | None,
        _flag("-dm", "--distanceMeasure", value="CLASS", help="With -k. By default, squared Euclidean."),
    ] = None
    delta: Annotated[
        float, _flag("-cd", "--convergenceDelta", value="X", help="Stop once no centre moves farther (0.5).")
    ] = 0.5
    seed: Annotated[int | None, _flag("-rs", "--randomSeed", value="N", help="The seed for -k.")] = None
    overwrite: Annotated[bool, _flag("-ow", "--overwrite", help="Replace an earlier job's results.")] = False
    clustering: Annotated[bool, _flag("-cl", "--clustering", help="Write clusteredPoints.")] = False
    method: Annotated[
        str,
        _flag("-xm", "--method", value="NAME", help="mapreduce (on Spark, given a master) or sequential."),
    ] = "mapreduce"
    master: Annotated[str | None, _flag("--master", value="URL", help="Spark's master, or $MASTER.")] = None
    memory: Annotated[str | None, _flag("--memory", value="SIZE", help="The budget, such as 2GB.")] = None


def _run(shared: Shared, hadoop: Hadoop, **own: Any) -> None:
    from shoal.explain.wording import counted
    from shoal.mahout.job import Job, run

    flags = dict(vars(shared))
    if (method := flags.pop("method").lower()) not in ("mapreduce", "sequential"):
        raise ValueError(f"-xm {method} is unknown; choose mapreduce or sequential")
    hadoop.check()
    with Status() as status:
        job = Job(**flags, **own, sequential=method == "sequential")
        result = run(
            job, lambda done: status(f"Iteration {done} of at most {job.max_iter}", done / job.max_iter)
        )
    converged = sum(cluster.converged for cluster in result.clusters)
    say(
        f"{counted(result.n_rows, 'vector')} in {counted(len(result.clusters), 'cluster')}, "
        f"{converged} of them converged after {counted(result.n_iter, 'iteration')}: {result.folder}"
    )


def kmeans(
    *,
    shared: Shared,
    threshold: Annotated[
        float,
        _flag("-outlierThreshold", "--outlierThreshold", value="X", help="Leave out rows that score less."),
    ] = 0.0,
    hadoop: Hadoop,
) -> None:
    """Mahout's k-means.

    Example: shoal mahout kmeans -i vectors -c seeds -o out -k 3 -x 10 -cl
    """
    _run(shared, hadoop, threshold=threshold)


def fkmeans(
    *,
    shared: Shared,
    m: Annotated[float, _flag("-m", "--m", value="X", help="The fuzziness, above 1.")],
    most_likely: Annotated[
        str,
        _flag(
            "-e", "--emitMostLikely", value="[true|false]", help="With false, list all of a row's clusters."
        ),
    ] = "true",
    threshold: Annotated[
        float, _flag("-t", "--threshold", value="X", help="Leave out lower memberships.")
    ] = 0.0,
    hadoop: Hadoop,
) -> None:
    """Mahout's fuzzy k-means.

    Example: shoal mahout fkmeans -i vectors -c seeds -o out -k 3 -m 3 -x 5 -cl
    """
    _run(shared, hadoop, m=m, most_likely=most_likely.lower() == "true", threshold=threshold)


def clusterdump(
    *,
    input: Annotated[str, _flag("-i", "--input", value="DIR", help="A folder such as clusters-5-final.")],
    output: Annotated[
        str | None, _flag("-o", "--output", value="FILE", help="Write there, not here.")
    ] = None,
    form: Annotated[str, _flag("-of", "--outputFormat", value="NAME", help="TEXT, CSV or JSON.")] = "TEXT",
    points: Annotated[str | None, _flag("-p", "--pointsDir", value="DIR", help="List these points.")] = None,
    most_points: Annotated[
        int | None, Option("-sp", "--samplePoints", min=0, metavar="N", help="At most N for each cluster.")
    ] = None,
    width: Annotated[
        int | None,
        Option("-b", "--substring", min=0, metavar="N", help="Cut a cluster's line to N characters."),
    ] = None,
    dictionary: Annotated[
        str | None, _flag("-d", "--dictionary", value="PATH", help="Columns' terms.")
    ] = None,
    dictionary_type: Annotated[
        str, _flag("-dt", "--dictionaryType", value="NAME", help="text or sequencefile.")
    ] = "text",
    n_words: Annotated[int, Option("-n", "--numWords", min=0, metavar="N", help="Top terms to show.")] = 10,
    measure: Annotated[str | None, Option("-dm", "--distanceMeasure", hidden=True)] = None,
    evaluate: Annotated[bool, Option("-e", "--evaluate", hidden=True)] = False,
    hadoop: Hadoop,
) -> None:
    """Print clusters, with their top terms and their points.

    Example: shoal mahout clusterdump -i out/clusters-*-final -d dictionary.file-0 -dt sequencefile
    """
    from shoal.checks import check_choice
    from shoal.mahout.clusters import read_clusters
    from shoal.mahout.dump import Dump, read_dictionary, read_points, write_dump

    check_choice("--outputFormat", form.upper(), ("TEXT", "CSV", "JSON"))
    check_choice("--dictionaryType", dictionary_type, ("text", "sequencefile"))
    hadoop.check()
    if evaluate:
        raise ValueError("--evaluate is not available: shoal does not compute Mahout's CDbw and densities")
    clusters = read_clusters(input)
    terms = read_dictionary(dictionary, dictionary_type == "sequencefile") if dictionary else None
    dump = Dump(terms, read_points(points, most_points) if points else None, n_words, width)
    lines = (line for cluster in clusters for line in getattr(dump, form.lower())(cluster))
    if output and output not in ("-", "/dev/stdout"):  # That may stand for a log, which must not be replaced.
        write_dump(output, lines, dictionary)
    else:
        for line in lines:
            print("\t".join(map(printable, line.split("\t"))))


class _Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        known, filled = {name for param in self.get_params(ctx) for name in param.opts}, []
        for word, following in zip(args, [*args[1:], "-"], strict=False):
            if re.match(r"-[a-z]{2}", word) and word.partition("=")[0] not in known:
                ctx.fail(f"No such option: {word}")  # Typer would take -overwrite for -o verwrite.
            # Mahout's -e may stand without its value, which Typer's options cannot.
            bare = self.name == "fkmeans" and word in ("-e", "--emitMostLikely") and following.startswith("-")
            filled += [word, "true"] if bare else [word]
        return super().parse_args(ctx, filled)


for function in (kmeans, fkmeans, clusterdump):
    app.command(no_args_is_help=True, cls=_Command)(subcommand(function))
