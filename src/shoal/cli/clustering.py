"""The steps of `shoal cluster`: read, fit, describe, write."""

import warnings
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, cast

from shoal.cli import summary
from shoal.cli.labels import Labeller, check_added, write_labels, wrote
from shoal.cli.methods import Method, check_same_columns, load_start, name_of
from shoal.cli.options import Added, Reading, check_places, names_in, typed_command
from shoal.cli.terminal import Status, say, say_json
from shoal.cli.watch import Watch
from shoal.data.prepare.choice import choose_by_kind
from shoal.data.prepare.prepared import PreparedTable, for_clustering, for_model
from shoal.data.prepare.scaling import variance_floors
from shoal.data.prepare.survey import survey
from shoal.explain.history import History
from shoal.explain.profiles import Profile, profile
from shoal.explain.segments import Segments, find_segments
from shoal.io.output import check_output
from shoal.io.tables import Table


@dataclass
class ClusterJob:
    files: list[str]
    method: Method
    output: str | None
    model_file: str | None
    report: str | None
    added: Added
    columns: list[str] | None
    exclude: list[str] | None
    scale: bool | None
    reading: Reading
    history: History = field(default_factory=History)

    def run(self, as_json: bool) -> None:
        ks = self.method.ks()
        warnings.filterwarnings("ignore", "the fit had not settled")  # Said below, for every method alike.
        with Status() as status:
            start = load_start(self.method.init) if self.method.init else None
            table = self.reading.table(self.files, same_columns=not (self.columns or start), model=start)
            self._check_outputs(table)
            estimator = self.method.estimator(start)
            check_added(estimator, self.added)
            # The methods that build on a sample, in stages, have no state to resume from.
            resumable = self.model_file if name_of(estimator) in ("kmeans", "gmm", "fuzzy") else None
            with (
                self._prepared(table, estimator, start, status) as rows,
                Watch(status, resumable, rows.preparation, self.history) as watch,
            ):
                self._check_rows(rows, ks)
                estimator.set_params(callback=watch)
                if name_of(estimator) == "gmm" and rows.preparation and rows.preparation.rescales:
                    estimator.set_params(reg_covar=variance_floors(survey(rows.data)))
                is_settled = bool(start) or isinstance(ks, int)
                status("Fitting" if is_settled else "Choosing the number of clusters")
                found = find_segments(
                    estimator,
                    rows.data,
                    choose=not is_settled,
                    ks=ks if isinstance(ks, range) else None,
                    sample=self.method.sample,
                    by_size=not start,
                )
                found.model.preparation_ = rows.preparation
                if not getattr(found.model, "converged_", True):
                    warnings.warn(
                        "the fit stopped before it settled; a higher --max-iter lets it go on", stacklevel=1
                    )
                written = self._write(rows, found.model, status)
                status("Describing the clusters")
                notes = [*table.notes, *rows.notes, *self._fit_notes(rows, found, watch)]
                described = self._describe(rows, found, notes)
        if as_json:
            say_json(summary.as_json(rows, found, described, notes))
        else:
            say(*summary.as_lines(rows, found, described, notes), "", *written)

    def _check_outputs(self, table: Table) -> None:
        check_places(table, output=self.output, model=self.model_file, report=self.report)
        # Only a newer model may take the place of the one that the fit starts from.
        check_places(table, reads=self.method.init, output=self.output, report=self.report)
        if self.output is not None:
            check_output(table, self.output, self.added.kept(table))
        elif self.added != Added():
            raise ValueError(
                "--keep, --distance, --soft and --threshold shape the output file; name it with -o"
            )

    def _prepared(
        self, table: Table, estimator: Any, start: Any, status: Status
    ) -> AbstractContextManager[PreparedTable]:
        columns, exclude = names_in(self.columns, table), names_in(self.exclude, table)
        scan, carry = self.reading.scan(table), self.report is not None
        if start:
            check_same_columns(start, str(self.method.init), columns, exclude, self.scale)
            return for_model(self.reading.scan(table, columns), start, status.reading, carry)
        choice = choose_by_kind(table, columns, exclude)
        cosine = getattr(estimator, "metric", None) == "cosine"
        return for_clustering(scan, choice, self.scale, cosine, status.reading, carry)

    def _check_rows(self, rows: PreparedTable, ks: int | range | None) -> None:
        least = ks[0] if isinstance(ks, range) else ks or 1
        if least > rows.n_labelled:
            usable = "usable " * (rows.findings.hollow > 0)
            raise ValueError(
                f"-k {self.method.k} exceeds the {rows.n_labelled:,} {usable}rows of {rows.table.name}; "
                f"choose {rows.n_labelled} or fewer"
            )
        if self.method.sample is not None and least > self.method.sample:
            raise ValueError(
                f"-k {self.method.k} exceeds --sample {self.method.sample}; take a larger sample"
            )

    def _fit_notes(self, rows: PreparedTable, found: Segments, watch: Watch) -> list[str]:
        notes = []
        if self.method.init:
            notes.append(f"Started from {self.method.init}, whose columns, preparation and numbers are kept.")
        if found.n_fitted < rows.n_labelled:
            notes.append(
                f"Fitted on a random sample of {found.n_fitted:,} rows; the figures count every row."
            )
        if watch.seconds_a_pass and watch.seconds_a_pass * found.model.n_iter_ > 2:
            notes.append(
                f"The fit took {found.model.n_iter_} passes; the last took {watch.seconds_a_pass:.2g} s."
            )
        return notes

    def _describe(self, rows: PreparedTable, found: Segments, notes: list[str]) -> Profile:
        if self.report is None:
            return profile(found.model, rows.original)
        from shoal.explain.report import report

        described = report(
            found.model,
            rows.original,
            self.report,
            choice=found.choice,
            history=self.history,
            title=rows.table.name,
            notes=notes,
            command=typed_command(),
        )
        return cast(Profile, described)  # Only a graph's report has none.

    def _write(self, rows: PreparedTable, model: Any, status: Status) -> list[str]:
        lines = []
        if self.output is not None:
            batches = rows.stream(Labeller.of(model, self.added, marks_filled=rows.findings.filled > 0))
            written, _ = write_labels(rows.table, self.output, batches, self.added, status, rows.raw.n_rows)
            lines += [*written.notes, wrote(written, self.output)]
        if self.model_file is not None:
            model.save(self.model_file)
            lines.append(f"Wrote {self.model_file}, which `shoal predict` applies to new rows.")
        if self.report is not None:
            lines.append(f"Wrote {self.report}; open it in a browser.")
        return lines or [
            "Add -o FILE to write each row's cluster, or --report FILE.html for a page of figures."
        ]
