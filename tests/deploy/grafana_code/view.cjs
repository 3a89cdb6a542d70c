// Opens dashboards with Grafana's own packages, and says what their panels would show.
// Each line of input is {prometheus, dashboard, url, seriesEndpoint, time}, and gets one line of JSON in reply.
//
// Grafana's application is not on npm, so this file stands in for three parts of it: building the variables
// from a dashboard's JSON, the registry of field options, and the Go backend, which relays to Prometheus.
require("global-jsdom")(undefined, { url: "http://127.0.0.1/" });
globalThis.CustomEvent = window.CustomEvent;
window.grafanaBootData = { assets: {}, settings: {}, user: {}, navTree: [] };
// Styles, the query editor's grammar and the wrapping of text load only through a bundler. None is needed.
const Module = require("node:module");
const load = Module._load;
const isBundled = (name) => ["monaco-promql", "uwrap"].includes(name) || name.endsWith(".css");
Module._load = (name, ...rest) => (isBundled(name) ? { promLanguageDefinition: {} } : load(name, ...rest));
globalThis.matchMedia = window.matchMedia = () => ({ matches: false, addListener() {}, addEventListener() {} });
globalThis.IntersectionObserver = globalThis.ResizeObserver = class {};
window.HTMLCanvasElement.prototype.getContext = () => ({});
console.log = console.info = console.warn = () => {};

const path = require("node:path");
const readline = require("node:readline");
const { from, lastValueFrom, map } = require("rxjs");
const data = require("@grafana/data");
const runtime = require("@grafana/runtime");
const scenes = require("@grafana/scenes");
const { PrometheusDatasource, transformV2 } = require("@grafana/prometheus");

// What a window of 1,280 pixels leaves for a row of panels, with Grafana's menu closed.
const ROW_PIXELS = 1216;
const theme = data.createTheme();
const SOURCES = [
  { uid: "another", name: "Another Prometheus", isDefault: false },
  { uid: "ours", name: "Prometheus", isDefault: true },
].map((source) => ({ ...source, type: "prometheus", access: "proxy", meta: { id: "prometheus", metrics: true } }));

data.standardTransformersRegistry.setInit(() =>
  Object.values(data.standardTransformers)
    .filter((transformer, at, all) => all.indexOf(transformer) === at)
    .map((transformer) => ({ id: transformer.id, transformation: async () => transformer })),
);
const option = (id) => ({
  id,
  path: id.replace("custom.", ""),
  isCustom: id.startsWith("custom."),
  process: (value) => value,
  shouldApply: () => true,
});
runtime.setRunRequest((source, request, run) =>
  from((run ?? source.query.bind(source))(request)).pipe(map((reply) => ({ state: "Done", series: reply.data }))),
);

async function ask(prometheus, route, fields) {
  const reply = await fetch(`${prometheus}/${route}?${new URLSearchParams(fields)}`);
  const body = await reply.json();
  if (!reply.ok) throw new Error(`${body.error}, in ${JSON.stringify(fields)}`);
  return body;
}

function variableOf(json) {
  const { name, query, regex, sort, includeAll, allValue, multi, current } = json;
  const common = { name, includeAll, allValue, isMulti: multi, value: current?.value ?? "", text: current?.text ?? "" };
  if (json.type === "custom") return new scenes.CustomVariable({ ...common, query });
  if (json.type === "query") return new scenes.QueryVariable({ ...common, query, regex, sort, datasource: json.datasource });
  const defaultOptionEnabled = current?.value === "default" && current?.text === "default";
  return new scenes.DataSourceVariable({ ...common, pluginId: query, defaultOptionEnabled });
}

async function framesOf(panel, prometheus, source, end) {
  const frames = [];
  for (const target of panel.targets) {
    const { expr } = source.applyTemplateVariables(target, {});
    const query = expr.replaceAll("$__rate_interval", "10m").replaceAll("$__range", "1h");
    const reply = target.instant
      ? await ask(prometheus, "api/v1/query", { query, time: end })
      : await ask(prometheus, "api/v1/query_range", { query, start: end - 60, end, step: 20 });
    if (!reply.data.result.length) frames.push({ refId: target.refId, fields: [], length: 0 });
    for (const { metric, value, values = [value] } of reply.data.result) {
      const displayNameFromDS = target.legendFormat && data.renderLegendFormat(target.legendFormat, metric);
      const fields = [
        { name: "Time", type: "time", values: values.map(([time]) => 1000 * time) },
        { name: "Value", type: "number", labels: metric, config: { displayNameFromDS }, values: values.map(([, own]) => +own) },
      ];
      frames.push(data.createDataFrame({ refId: target.refId, fields }));
    }
  }
  return transformV2({ data: frames }, { targets: panel.targets }, {}).data;
}

function tableOf(panel, [frame, ...others]) {
  // The table's own functions are not exported by the package.
  const folder = path.dirname(require.resolve("@grafana/ui/package.json"));
  const table = require(path.join(folder, "dist/cjs/components/Table/TableNG/utils.cjs"));
  const fields = table.getVisibleFields(frame?.fields ?? []);
  const sorts = (panel.options.sortBy ?? []).map((by) => ({ columnKey: by.displayName, direction: by.desc ? "DESC" : "ASC" }));
  const records = Array.from({ length: frame?.length ?? 0 }, (_, __index) => ({
    __index,
    ...Object.fromEntries(fields.map((field) => [table.getDisplayName(field), field.values[__index]])),
  }));
  const order = table.applySort(records, fields, sorts, table.getColumnTypes(fields)).map((row) => row.__index);
  const pixels = (ROW_PIXELS * panel.gridPos.w) / 24;
  const cell = (field, at) => data.formattedValueToString(field.display(field.values[at]));
  return {
    unmerged: others.filter((other) => other.length).length,
    overflow: Math.round(table.computeColWidths(fields, pixels).reduce((sum, width) => sum + width, 0) - pixels),
    rows: order.map((at) => Object.fromEntries(fields.map((field) => [table.getDisplayName(field), cell(field, at)]))),
    links: order.map((valueRowIndex) => fields.flatMap((field) => field.getLinks({ valueRowIndex })).map((link) => link.href)),
  };
}

async function shownBy(panel, frames, replaceVariables) {
  const { fieldConfig, options, transformations = [] } = panel;
  const transformed = await lastValueFrom(data.transformDataFrame(transformations, frames));
  const ids = [
    ...Object.keys(fieldConfig.defaults).filter((id) => id !== "custom"),
    ...Object.keys(fieldConfig.defaults.custom ?? {}).map((id) => `custom.${id}`),
    ...fieldConfig.overrides.flatMap((override) => override.properties.map((property) => property.id)),
  ];
  const fieldConfigRegistry = new data.FieldConfigOptionsRegistry(() => [...new Set(ids)].map(option));
  const common = { fieldConfig, replaceVariables, theme, timeZone: "utc" };
  const shown = data.applyFieldOverrides({ ...common, data: transformed, fieldConfigRegistry });
  data.cacheFieldDisplayNames(shown);
  if (panel.type === "table") return tableOf(panel, shown);
  if (panel.type === "stat") {
    const values = data.getFieldDisplayValues({ ...common, data: shown, reduceOptions: options.reduceOptions });
    const named = ["green", "red", "text"].map((name) => [theme.visualization.getColorByName(name), name]);
    const nameOf = (colour) => Object.fromEntries(named)[colour] ?? colour;
    return { numbers: values.map(({ display }) => [data.formattedValueToString(display), nameOf(display.color)]) };
  }
  const lines = shown.flatMap((frame) => frame.fields.filter((field) => field.type === "number").map((field) => [field, frame]));
  return {
    lines: lines.map(([field, frame]) => data.getFieldDisplayName(field, frame, shown)),
    filledTo: lines.map(([field]) => field.config.custom?.fillBelowTo).filter(Boolean),
  };
}

async function view({ prometheus, dashboard, url, seriesEndpoint, time }) {
  const variables = dashboard.templating.list.map(variableOf);
  const scene = new scenes.EmbeddedScene({
    $timeRange: new scenes.SceneTimeRange(dashboard.time),
    $variables: new scenes.SceneVariableSet({ variables }),
    body: new scenes.SceneCanvasText({ text: "" }),
  });
  const replace = (text, scoped, format) => scenes.sceneGraph.interpolate(scene, text, scoped, format);
  const source = new PrometheusDatasource({ ...SOURCES[1], jsonData: { seriesEndpoint } }, { replace, getAdhocFilters: () => [] });
  source.resourceRequest = (_, route, fields) => ask(prometheus, route, fields);
  runtime.setDataSourceSrv({
    getList: () => SOURCES,
    getInstanceSettings: (ref) => SOURCES.find((own) => own.uid === (ref?.uid ?? ref)) ?? SOURCES[1],
    get: async () => source,
  });
  scenes.sceneUtils.syncStateFromSearchParams(scene, new URL(url, location).searchParams);
  for (const variable of variables) await lastValueFrom(variable.validateAndUpdate());
  const panels = [];
  for (const panel of dashboard.panels.filter((own) => own.targets)) {
    const frames = await framesOf(panel, prometheus, source, time);
    const { title, type } = panel;
    panels.push({ title, type, ...(await shownBy(panel, frames, replace)) });
  }
  return {
    chosen: Object.fromEntries(variables.map(({ state }) => [state.name, state.value])),
    options: Object.fromEntries(variables.map(({ state }) => [state.name, state.options.map((own) => own.value)])),
    links: dashboard.links.map((link) => replace(link.url)),
    panels,
  };
}

(async () => {
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const reply = await view(JSON.parse(line)).catch((error) => ({ error: error.stack }));
    process.stdout.write(`${JSON.stringify(reply)}\n`);
  }
  process.exit();
})();
