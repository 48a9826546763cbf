"""What every dashboard has around its panels: variables, annotations, links and the grid."""

from collections.abc import Sequence

from grafana_foundation_sdk.builders import dashboard as build
from grafana_foundation_sdk.models import dashboard as model

from .histograms import or_native
from .panels import FILLED, SHARE, SOURCE, TINTED, Query, Settings, mapped, thresholds
from .queries import DAEMONS, SERIES, SHOWN_TARGET, STATES, TARGET, TARGETS, good, metric, named, state

Band = tuple[int, *tuple[model.Panel | tuple[int, model.Panel], ...]]
"""A height, then the panels that stand side by side. Those without a width share what is left of the 24 columns."""

GOOD_STEPS = ("red", (0.9, "orange"), (0.99, "green"))


def target_columns(*boards: str) -> dict[str, Settings]:
    """A table's columns for the labels of TARGET. A target leads to these dashboards."""
    kept = "${__url_time_range}&${datasource:queryparam}&${cluster:queryparam}&${job:queryparam}&${workload:queryparam}"
    query = f"{kept}&var-namespace=${{__data.fields.Namespace}}&var-target=${{__value.raw:percentencode}}"
    links = [{"title": uid.capitalize(), "url": f"/d/decodewatch-{uid}?{query}"} for uid in boards]
    # The link takes the cell's text, so a blank cell must stay blank.
    return {"namespace": {"noValue": ""}, "target": {"links": links}}


def state_column(*matchers: str) -> Query:
    return Query("State", state(*matchers), {"mappings": mapped(STATES), "custom.align": "center", **FILLED})


def good_column(*matchers: str) -> Query:
    look = {"unit": SHARE, "decimals": 0, "thresholds": thresholds(GOOD_STEPS), **TINTED}
    return Query("Good requests", good(f"{TARGET}, workload", *matchers), look)


def _variable(name: str, query: str) -> build.QueryVariable:
    variable = build.QueryVariable(name).label(name.capitalize()).datasource(SOURCE).query(query)
    return variable.refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)


def _many(name: str, query: str) -> build.QueryVariable:
    variable = _variable(name, query).multi(True).include_all(True).sort(model.VariableSort.ALPHABETICAL_ASC)
    return variable.current(model.VariableOption(text="All", value="$__all"))


def _local(variable: build.QueryVariable) -> build.QueryVariable:
    """Keeps a variable out of links, since each dashboard works it out anew."""
    variable.build().skip_url_sync = True
    return variable


def each(name: str, series: str) -> build.QueryVariable:
    """The workloads of these series, to repeat a panel for."""
    return _local(_many(name, f"label_values({series}, workload)").hide(model.VariableHide.HIDE_VARIABLE))


def _computed(name: str, expr: str) -> build.QueryVariable:
    """A hidden variable that holds the label `value` of the query's result."""
    variable = _variable(name, f"query_result({expr})").regex('/value="([^"]+)"/')
    return _local(variable.hide(model.VariableHide.HIDE_VARIABLE))


def shown(*matchers: str) -> list[build.QueryVariable]:
    """One of the chosen targets in one namespace, worst first: a mean of different models' speeds would say nothing."""

    def part(value: str, pattern: str) -> str:
        name = 'label_replace(vector(1), "name", "$shown", "", "")'
        return f'label_replace({name}, "value", "{value}", "name", "{pattern}")'

    series = f"last_over_time({metric('round_interval_seconds', TARGETS, *matchers)}[$__range])"
    regression = metric("regression", TARGETS, *matchers)
    badness = f"max by ({TARGET}) (avg_over_time({regression}[$__range]) + last_over_time({regression}[$__range]))"
    ranked = named(f"{badness} or 0 * max by ({TARGET}) ({series})")
    query = f'query_result(sort_desc(label_replace({ranked}, "value", "$1", "name", "(.*)")))'
    about = "The target that the charts show. The most regressed comes first."
    return [
        _local(_variable("shown", query).regex('/value="([^"]+)"/').label("Showing").description(about)),
        _computed("one_target", part("$1", "(?:.*: )?(.*)")),
        # A variable cannot be empty, so no namespace is the regular expression "()".
        _computed("one_namespace", part("($1)", "(?:(.*): )?.*")),
    ]


def _window() -> build.QueryVariable:
    """Seconds to take rates over: four rounds and four scrapes, and more in a long time range.

    The scrapes are counted, because `$__rate_interval` is wrong unless the data source is told their interval.
    """
    rounds = f"4 * quantile(0.5, {metric('round_interval_seconds', SERIES)}) or vector(240)"
    counts = f"max by (cluster, namespace, job) (count_over_time({metric('build_info', DAEMONS)}[5m]))"
    # A daemon that has just started has few samples, whatever the interval.
    scrapes = f"clamp_max(4 * 300 / min({counts}), 480) or vector(240)"
    longer = f"({rounds}) > ({scrapes}) or ({scrapes})"
    query = f"query_result(ceil(clamp_min(clamp_min({longer}, 60), $__range_s / 100)))"
    return _local(_variable("window", query).regex(r"/ (\d+) /").hide(model.VariableHide.HIDE_VARIABLE))


def _in_sight(control: model.DashboardLink | model.AnnotationQuery) -> None:
    """The SDK always sets a placement, with which newer releases of Grafana hide the control in a menu."""
    control.placement = None  # type: ignore[assignment]


def _annotations(targets: str, *, enabled: bool) -> list[build.AnnotationQuery]:
    def annotation(name: str, colour: str, expr: str, title: str) -> build.AnnotationQuery:
        marks = build.AnnotationQuery().name(name).datasource(SOURCE).icon_color(colour).enable(enabled)
        _in_sight(marks.build())
        return marks.expr(named(expr)).step("5s").title_format(title).text_format("{{name}}")

    findings = metric("finding", targets, 'level="page"')
    versions = f"1000 * max by ({TARGET}) ({metric('server_version_change_timestamp_seconds', targets)})"
    changes = f"1000 * max by ({TARGET}) ({metric('server_change_timestamp_seconds', targets)})"
    return [
        annotation("Regressions", "red", f"max by ({TARGET}, cause) ({findings})", "{{cause}}"),
        annotation("Server versions", "purple", versions, "New server version").use_value_for_time(True),
        annotation("Server changes", "yellow", changes, "The server restarted or changed").use_value_for_time(True),
    ]


def _place(bands: Sequence[Band | str]) -> list[model.Panel | model.RowPanel]:
    placed: list[model.Panel | model.RowPanel] = []
    y = 0
    for band in bands:
        if isinstance(band, str):
            placed.append(model.RowPanel(title=band, grid_pos=model.GridPos(h=1, w=24, x=0, y=y)))
            y += 1
            continue
        height, *cells = band
        widths = [cell[0] for cell in cells if isinstance(cell, tuple)]
        x, even = 0, (24 - sum(widths)) // max(len(cells) - len(widths), 1)
        for cell in cells:
            width, panel = cell if isinstance(cell, tuple) else (even, cell)
            panel.grid_pos = model.GridPos(h=height, w=width, x=x, y=y)
            placed.append(panel)
            x += width
        y += height
    for number, item in enumerate(placed, 1):
        item.id_val = number
    return placed


def board(
    uid: str, title: str, about: str, *bands: Band | str, variables: Sequence[build.QueryVariable] = ()
) -> model.Dashboard:
    """A string among the bands is a heading. `variables` starts with those of `shown`, if the dashboard has any."""
    others = build.DashboardLink("decodewatch").type(model.DashboardLinkType.DASHBOARDS).tags(["decodewatch"])
    builder = build.Dashboard(f"decodewatch / {title}").uid(f"decodewatch-{uid}").description(about)
    builder.tags(["decodewatch"]).time("now-3h", "now").refresh("1m").tooltip(model.DashboardCursorSync.CROSSHAIR)
    _in_sight(others.build())
    builder.link(others.include_vars(True).keep_time(True))
    source = build.DatasourceVariable("datasource").label("Data source").type("prometheus")
    builder.with_variable(source.current(model.VariableOption(text="default", value="default")))
    in_cluster = 'cluster=~"$cluster"'
    in_namespace = f'{in_cluster}, namespace=~"$namespace"'
    for variable in [
        _many("cluster", "label_values(decodewatch_build_info, cluster)").all_value(".*"),
        _many("namespace", f"label_values({metric('build_info', in_cluster)}, namespace)").all_value(".*"),
        _many("job", f"label_values({metric('build_info', in_namespace)}, job)").all_value(".*"),
        _many("model", f"label_values({metric('target_info', DAEMONS)}, model)").all_value(".*"),
        # Only target_info knows the model, so here "All" has to list the targets.
        _many("target", f'label_values(decodewatch_target_info{{{DAEMONS}, model=~"$model"}}, target)'),
        _many("workload", f"label_values({metric('rounds_total', TARGETS)}, workload)").all_value(".+"),
        _window(),
        _computed("or_native", or_native()),
        *variables,
    ]:
        builder.with_variable(variable)
    # A whole fleet's marks would bury its charts, so there they start switched off.
    for annotation in _annotations(SHOWN_TARGET if variables else TARGETS, enabled=bool(variables)):
        builder.annotation(annotation)
    built = builder.build()
    built.panels = _place(bands)
    # Grafana 10's, so that each later version applies its own migrations.
    built.schema_version = 39
    return built
