"""The kinds of panel, each with one look."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from string import ascii_uppercase
from typing import cast

from grafana_foundation_sdk.builders import bargauge, heatmap, prometheus, stat, statetimeline, table, timeseries
from grafana_foundation_sdk.builders import common as build
from grafana_foundation_sdk.models import common
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.heatmap import HeatmapColorMode
from grafana_foundation_sdk.models.prometheus import PromQueryFormat
from grafana_foundation_sdk.models.table import Options as TableOptions

SOURCE = common.DataSourceRef(type_val="prometheus", uid="${datasource}")
SHARE, SECONDS, SPEED, COUNT, TIMES = "percentunit", "s", "suffix: tok/s", "short", "suffix:×"
CONTROL, CONSTRAINED = "blue", "orange"

Settings = Mapping[str, object]
"""Grafana's field settings by their ids, such as `unit` or `custom.width`."""
Words = Mapping[int, tuple[str, str]] | Mapping[str, tuple[str, str]]
"""The text and colour that stand for each value."""
Steps = tuple[str, *tuple[tuple[float, str], ...]]
"""A colour, then each value from which another applies."""

DASHED: Settings = {"custom.lineStyle": {"fill": "dash", "dash": [8, 8]}, "custom.lineWidth": 1}
FILLED: Settings = {"custom.cellOptions": {"type": "color-background", "mode": "basic"}}
TINTED: Settings = {"custom.cellOptions": {"type": "color-text"}}


def colour(name: str) -> Settings:
    return {"color": model.FieldColor(mode=model.FieldColorModeId.FIXED, fixed_color=name)}


def mapped(words: Words) -> list[model.ValueMapping]:
    return [model.ValueMap({str(key): model.ValueMappingResult(*look) for key, look in words.items()})]


def thresholds(steps: Steps) -> model.ThresholdsConfig:
    first, *rest = steps
    limits = [model.Threshold(None, first), *(model.Threshold(*step) for step in rest)]
    return model.ThresholdsConfig(model.ThresholdsMode.ABSOLUTE, limits)


@dataclass
class Query:
    """A line, a bar or a table's column, with its legend or heading."""

    name: str
    expr: str
    settings: Settings = field(default_factory=dict)


def _finish(
    panel: model.Panel,
    title: str,
    about: str,
    queries: Sequence[Query],
    *,
    instant: bool = False,
    shape: PromQueryFormat = PromQueryFormat.TIME_SERIES,
) -> model.Panel:
    panel.title, panel.description, panel.datasource, panel.targets = title, about, SOURCE, []
    for ref, query in zip(ascii_uppercase, queries, strict=False):
        target = prometheus.Dataquery().ref_id(ref).expr(query.expr).legend_format(query.name).format(shape)
        panel.targets.append((target.instant() if instant else target.range()).build())
        if shape == PromQueryFormat.TABLE:
            override(panel, "byName", query.name, query.settings)
        else:
            override(panel, "byFrameRefID", ref, query.settings)
    return panel


def _config(panel: model.Panel) -> model.FieldConfigSource:
    panel.field_config = panel.field_config or model.FieldConfigSource()
    return panel.field_config


def override(panel: model.Panel, matcher: str, match: str, settings: Settings) -> None:
    if settings:
        values = [model.DynamicConfigValue(*setting) for setting in settings.items()]
        fields = model.MatcherConfig(id_val=matcher, options=match)
        _config(panel).overrides.append(model.DashboardFieldConfigSourceOverrides(matcher=fields, properties=values))


def _last_value() -> build.ReduceDataOptions:
    return build.ReduceDataOptions().calcs(["lastNotNull"])


def _legend() -> build.VizLegendOptions:
    legend = build.VizLegendOptions().show_legend(True).display_mode(common.LegendDisplayMode.LIST)
    return legend.placement(common.LegendPlacement.BOTTOM)


def lines(
    title: str,
    about: str,
    unit: str,
    *queries: Query,
    empty: str | None = None,
    top: float | None = None,
    limit: bool = False,
) -> model.Panel:
    """`empty` is for a panel that is rightly empty at times. The axis reaches `top`, where `limit` draws a red line."""
    tooltip = build.VizTooltipOptions().mode(common.TooltipDisplayMode.MULTI).sort(common.SortOrder.DESCENDING)
    panel = timeseries.Panel().unit(unit).legend(_legend()).tooltip(tooltip).line_width(2).axis_soft_min(0)
    panel.show_points(common.VisibilityMode.NEVER)
    if top or unit == SHARE:
        panel.axis_soft_max(top or 0.1)
    if empty:
        panel.no_value(empty)
    if top and limit:
        style = build.GraphThresholdsStyleConfig().mode(common.GraphThresholdsStyleMode.DASHED)
        panel.thresholds_style(style)
        _config(panel.build()).defaults.thresholds = thresholds(("transparent", (top, "red")))
    return _finish(panel.build(), title, about, queries)


def figure(
    title: str,
    about: str,
    unit: str,
    expr: str,
    steps: Steps = ("text",),
    *,
    words: Words | None = None,
    empty: str | None = None,
    loud: bool = False,
) -> model.Panel:
    """One value, as of now. A `loud` one fills its panel with its colour."""
    mode = common.BigValueColorMode.BACKGROUND_SOLID if loud else common.BigValueColorMode.VALUE
    panel = stat.Panel().unit(unit).reduce_options(_last_value()).color_mode(mode)
    panel.graph_mode(common.BigValueGraphMode.NONE).text(build.VizTextDisplayOptions().value_size(28))
    # Left alone, a missing value takes the first step's colour, which is often green.
    missing = model.DashboardSpecialValueMapOptions(
        model.SpecialValueMatch.NULL, model.ValueMappingResult(empty or "Not measured", "gray")
    )
    panel.mappings([*(mapped(words) if words else []), model.SpecialValueMap(missing)])
    if empty:
        panel.no_value(empty)
    if unit == SHARE:
        panel.decimals(1)
    _config(panel.build()).defaults.thresholds = thresholds(steps)
    return _finish(panel.build(), title, about, [Query(title, expr)], instant=True)


def bars(title: str, about: str, unit: str, query: Query, *, fill: str = CONSTRAINED) -> model.Panel:
    panel = bargauge.Panel().unit(unit).min(0).reduce_options(_last_value()).display_name("${__series.name}")
    panel.orientation(common.VizOrientation.HORIZONTAL).display_mode(common.BarGaugeDisplayMode.BASIC)
    panel.text(build.VizTextDisplayOptions().title_size(13).value_size(16)).max_viz_height(40)
    panel.sizing(common.BarGaugeSizing.MANUAL).name_placement(common.BarGaugeNamePlacement.LEFT)
    _config(panel.build()).defaults.thresholds = thresholds((fill,))
    return _finish(panel.build(), title, about, [query], instant=True)


def heat(title: str, about: str, unit: str, buckets: str, fill: str) -> model.Panel:
    shades = heatmap.HeatmapColorOptions().mode(HeatmapColorMode.OPACITY).fill(fill).exponent(0.5).steps(64)
    panel = heatmap.Panel().calculate(False).color(shades.scheme("Oranges")).y_axis(heatmap.YAxisConfig().unit(unit))
    panel.filter_values(heatmap.FilterValueRange().le(1e-9)).hide_legend().max_data_points(60)
    return _finish(panel.build(), title, about, [Query("{{le}}", buckets)], shape=PromQueryFormat.HEATMAP)


def timeline(title: str, about: str, words: Words, query: Query, *, empty: str | None = None) -> model.Panel:
    panel = statetimeline.Panel().mappings(mapped(words)).legend(_legend()).show_value(common.VisibilityMode.NEVER)
    panel.row_height(0.8).fill_opacity(85)
    if empty:
        panel.no_value(empty)
    _config(panel.build()).defaults.color = model.FieldColor(mode=model.FieldColorModeId.FIXED, fixed_color="text")
    return _finish(panel.build(), title, about, [query])


def grid(
    title: str, about: str, labels: Mapping[str, Settings], *columns: Query, sort: str, empty: str | None = None
) -> model.Panel:
    """A table as of now, highest `sort` first. Every column's query must give just these `labels`."""
    values = [f"Value #{ref}" for ref in ascii_uppercase[: len(columns)]]
    names = {label: label.capitalize() for label in labels}
    names |= {value: column.name for value, column in zip(values, columns, strict=True)}
    order = {name: place for place, name in enumerate(names)}
    layout = {"excludeByName": {"Time": True}, "indexByName": order, "renameByName": names}
    panel = table.Panel().sort_by([build.TableSortByFieldState().display_name(sort).desc(True)]).min_width(80)
    panel.with_transformation(model.DataTransformerConfig("merge", options={}))
    panel.with_transformation(model.DataTransformerConfig("organize", options=layout))
    built = panel.no_value(empty).build() if empty else panel.build()
    # The SDK's default footer is an option that Grafana 12 no longer has.
    cast(TableOptions, built.options).footer = None
    # Grafana also writes the panel's own text for "no value" in each blank cell.
    override(built, "byRegexp", ".*", {"noValue": "–"})
    _config(built).defaults.thresholds = thresholds(("text",))
    for label, settings in labels.items():
        override(built, "byName", names[label], settings)
    return _finish(built, title, about, columns, instant=True, shape=PromQueryFormat.TABLE)
