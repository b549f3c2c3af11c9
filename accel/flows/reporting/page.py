"""The report as files: one self-contained page, and each table and plot on its own."""

from base64 import b64encode

from jinja2 import Environment, PackageLoader, StrictUndefined

from accel.design import algorithm_of
from accel.flows.costing.sheets import machine_title
from accel.flows.reporting.answers import answers
from accel.flows.reporting.findings import Findings, NotRun
from accel.flows.reporting.plots import report_plots
from accel.flows.reporting.sheets import report_sheets
from accel.support.plot import with_footnote
from accel.support.sheet import shown

PAGE = "report.html"


def render(findings: Findings) -> dict[str, str]:
    """Return the text of each file, by its path within the report's folder."""
    sheets, plots, origin = report_sheets(findings), report_plots(findings), findings.origin
    images = {name: plot.svg() for name, plot in plots.items()}
    files = {
        f"plots/{name}.svg": with_footnote(images[name], f"{plot.title}. {origin}")
        for name, plot in plots.items()
    }
    for name, sheet in sheets.items():
        files[f"tables/{name}.csv"] = sheet.csv(origin)
        files[f"tables/{name}.md"] = sheet.markdown(origin)
        files[f"tables/{name}.tex"] = sheet.latex(origin)

    environment = Environment(
        loader=PackageLoader("accel.flows.reporting"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "shown": shown,
        "base64": lambda text: b64encode(text.encode()).decode(),
    }
    environment.tests["not_run"] = lambda finding: isinstance(finding, NotRun)
    files[PAGE] = environment.get_template("report.html").render(
        findings=findings,
        outline=algorithm_of(findings.subject.design).outline,
        machine=machine_title(findings.cost.worst.program.machine),
        answers=answers(findings),
        sheets=sheets,
        plots=plots,
        images=images,
        files=files,
    )
    return files
