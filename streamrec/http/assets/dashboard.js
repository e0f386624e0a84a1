// The dashboard: it polls the service, shows its figures, and says when they cannot be trusted.

import { byId, element, get } from "./common.js";
import { ago, count, date, decimal, duration, fill, fillTable, itemsOf, noted, plural } from "./display.js";
import { itemButtons, showScenarios } from "./try-it.js";

const REFRESH_MS = 1000;
const CHARTS_MS = 4000;
const STALE_SECONDS = 4;

// By state: its name, its colour, and what it means to the reader.
const STATES = {
  ready: ["ready", "good"],
  starting: ["starting", "busy", "It is restoring the model or reading the catalog."],
  catching_up: ["catching up", "busy", "It is learning the events that its group has already processed."],
  joining: ["joining", "busy", "It is waiting for its group to share out the partitions."],
  kafka_away: ["Kafka is away", "bad", "Kafka cannot be reached, so nothing is learned or published, and the model is behind."],
  frozen: ["frozen", "bad", "The main loop has stopped turning, so nothing is learned or published."],
  blocked: ["blocked", "bad", "Records are waiting, but nothing is being committed. The log says why."],
  stale: ["page is stale", "bad", "This page gets no news, so the service may be down."],
};
// By state: the figure that says how long it has lasted.
const SINCE = { kafka_away: "kafka_age_seconds", frozen: "loop_age_seconds", blocked: "commit_age_seconds" };
const LEADS = { 1: "significantly better", 0: "no significant difference", [-1]: "significantly worse" };

let heardAt = Date.now();
let drawnAt = 0;
let failure = "";

function showState(state, detail) {
  const [name, level, meaning] = STATES[state];
  Object.assign(document.body.dataset, { state, level });
  byId("banner").hidden = !meaning;
  fill("state", name);
  fill("meaning", meaning ?? "");
  fill("detail", detail);
}

function detailOf(status) {
  const lasted = status[SINCE[status.state]];
  const restored = status.checkpoint_age_seconds && status.state === "kafka_away" ? `Its checkpoint is ${duration(status.checkpoint_age_seconds)} old.` : "";
  const since = lasted == null ? restored : `It has been so for ${duration(lasted)}.`;
  const lists = status.state === "frozen" ? "" : status.serves_lists ? "Lists are still served over HTTP." : "No lists are served yet.";
  return `${since} ${lists}`;
}

function showPipeline(status) {
  const last = (name) => (status[`${name}_age_seconds`] == null ? "none since the start" : ago(status[`${name}_age_seconds`]));
  const role = status.partitions ? `for ${plural(status.partitions, "partition")}` : status.state === "ready" ? "no, a standby" : "no";
  const facts = {
    Publishing: role,
    "Kafka's last answer": last("kafka"),
    "Last event": last("event"),
    "Last commit": last("commit"),
    "Last checkpoint": last("checkpoint"),
    "Last backup": status.backup_failing ? "failing" : "backup_failing" in status && last("backup"),
  };
  const shown = Object.entries(facts).filter(([, value]) => value);
  fill("pipeline", ...shown.map(([name, value]) => element("div", {}, element("dt", {}, name), element("dd", {}, value))));
}

// A hit rate with its sample and period, and for a challenger its test against the published model.
function hitRate(recent, uptime, isChallenger) {
  if (!recent) return element("span", {}, ...noted("–", "nothing scored yet"));
  const { rate, evaluated, seconds, is_old, lead } = recent;
  const sample = `${plural(evaluated, "event")} in the last ${duration(Math.min(seconds, uptime))}`;
  const content = rate == null ? noted("–", `too few: ${sample}`) : noted(decimal(rate, 3), sample, isChallenger && LEADS[lead]);
  return element("span", { className: is_old ? "old" : "" }, ...content);
}

function showFigures(status) {
  const { throughput, models, uptime_seconds: uptime } = status;
  for (const name of ["served", "fresh"]) fill(name, hitRate(models[0]?.[name], uptime));
  const perSecond = throughput && throughput.events / throughput.seconds;
  const sample = throughput && `${plural(throughput.events, "event")} in the last ${duration(throughput.seconds)}`;
  fill("throughput", ...noted(perSecond > 0 && perSecond < 10 ? decimal(perSecond, 1) : count(perSecond), sample));
  fill("lag", ...noted(count(status.backlog), status.state === "kafka_away" ? "as far as is known" : "in all partitions"));
  fill("users", count(status.users));
  fill("items", ...noted(count(status.items), status.catalog_entries != null && `${count(status.catalog_entries)} in the catalog`));
  fillTable("models", models.map((one, at) => [
    noted(one.model, at ? "challenger" : element("mark", {}, "published"), one.edges && plural(one.edges, "edge")),
    hitRate(one.served, uptime, at > 0),
    hitRate(one.fresh, uptime, at > 0),
  ]), "None yet");
}

function showCounts({ types, reasons, uptime_seconds: uptime }) {
  const since = `Counted since this instance started, ${date(Date.now() - 1000 * uptime)}.`;
  for (const id of ["types-since", "reasons-since"]) fill(id, since);
  fillTable("types", types.map(([type, meaning, total]) => [type, meaning, count(total)]), "None yet");
  fillTable("reasons", reasons.map(([reason, total, age]) => [reason, ago(age), count(total)]), "None");
}

function showExperiment(result) {
  byId("experiment").hidden = !result;
  if (!result) return;
  const percent = (share) => `${decimal(100 * share, 2)}%`;
  fill("experiment-name", `Experiment: ${result.name}`);
  fill("verdict", result.verdict);
  fill("experiment-note", `The goal is ${result.goal}, counted over the whole group since the experiment began. Intervals are at 95%, however often you look.`);
  fillTable("arms", result.arms.map((arm, at) => [
    noted(arm.arm, !at && "the control", arm.arm === result.winner && element("mark", {}, "winner")),
    count(arm.users),
    noted(percent(arm.conversion), arm.conversion_lift),
    noted(decimal(arm.value, 2), arm.value_lift),
  ]));
  const lists = result.lists.map((one) => [noted(one.scenario, one.arm), count(one.impressions), count(one.clicks), decimal(one.value, 2)]);
  fillTable("lists", lists, "No event has had a list_id yet");
}

async function showChartsAndTrends(status) {
  drawnAt = Date.now();
  for (const image of document.querySelectorAll("[data-chart]")) {
    image.src = `dashboard/${image.dataset.chart}.svg?width=${Math.max(image.clientWidth, 200)}&at=${drawnAt}`;
  }
  // The list holds still under the keyboard and the pointer.
  if (!status.serves_lists || status.state === "frozen" || byId("trending").matches(":focus-within, :hover")) return;
  const list = await get("dashboard/trending").catch(() => null);
  if (list) fill("trending", ...itemButtons(itemsOf(list)));
}

function show(status) {
  [heardAt, failure] = [Date.now(), ""];
  showState(status.state, detailOf(status));
  showPipeline(status);
  showFigures(status);
  showCounts(status);
  showExperiment(status.experiment);
  showScenarios(status.scenarios);
  if (Date.now() >= drawnAt + CHARTS_MS) showChartsAndTrends(status);
}

async function refresh() {
  try {
    if (!document.hidden) show(await get("dashboard/status", STALE_SECONDS));
  } catch (error) {
    failure = ` The cause: ${error.message}.`;
  }
  setTimeout(refresh, REFRESH_MS);
}

// By the clock and not by failures, since a request may hang and a laptop may sleep.
function noticeStaleness() {
  const seconds = (Date.now() - heardAt) / 1000;
  if (seconds > STALE_SECONDS) showState("stale", `The figures are ${duration(seconds)} old.${failure}`);
}

setInterval(noticeStaleness, REFRESH_MS / 2);
refresh();
