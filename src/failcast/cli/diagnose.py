"""`diagnose`."""

import sys
from dataclasses import asdict, fields
from pathlib import Path

import click

from failcast.cli.commands import command, option
from failcast.cli.export import check_output, export
from failcast.cli.options import output_option, with_config
from failcast.config import Config
from failcast.report.diagnosis import describe_diagnosis
from failcast.report.terminal import harmless, say


@with_config
@command
@click.argument("files", metavar="FILE...", nargs=-1, required=True, help="Jobs' output files. - is standard input.")
@option("--patterns", "FILE", "Your site's own patterns, in TOML.", type=Path)
@output_option
def diagnose(config: Config, files: tuple[str, ...], patterns: Path | None, output: Path | None) -> None:
    """Say why a job failed, from its output: the kind, the line and the fix."""
    from failcast.analysis.diagnosis.diagnose import Diagnosis, diagnose_path
    from failcast.analysis.diagnosis.patterns import load_patterns

    check_output(output)
    table = load_patterns(patterns or config.patterns)
    results = []
    for file in files:
        results.append(found := diagnose_path(file, table))
        for line in describe_diagnosis(found):
            if found.error:
                print(f"failcast: {harmless(line)}", file=sys.stderr)
            else:
                say(line)
    if output:
        import pyarrow as pa

        types = {"line_number": pa.int64(), "lines_from_end": pa.int64(), "complete": pa.bool_()}
        schema = pa.schema({field.name: types.get(field.name, pa.string()) for field in fields(Diagnosis)})
        export(pa.Table.from_pylist(list(map(asdict, results)), schema), output)
    if any(found.error for found in results):
        sys.exit(1)
