// One case: its input and answer key, and two trials side by side.

const SIGNS = { pass: "✓", fail: "✗", error: "!", unscored: "·", skipped: "–" };
const CONTEXT = 3; // Unchanged lines kept around a change.

// Children are added as nodes or as text, never as markup.
function h(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag || "div");
  node.className = classes.map((name) => `nbx-${name}`).join(" ");
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== undefined && value !== null) node.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child || child === 0) node.append(child);
  return node;
}

function markOf(trial, tag = "span", attributes = {}) {
  const label = trial.value ?? trial.mark;
  const style = trial.mark === "score" ? `--level:${trial.level}` : undefined;
  return h(`${tag}.mark`, { "data-mark": trial.mark, title: label, "aria-label": label, style, ...attributes }, SIGNS[trial.mark]);
}

const statusOf = (status) => h("span.status", { "data-status": status }, status);

function marked(stretches, side) {
  return stretches.map(([text, changed]) => (changed ? h(side ? "ins" : "del", null, text) : text));
}

function pairOf(selector, build) {
  return h(".pair", null, [0, 1].map((side) => h(selector, { "data-side": side }, build(side))));
}

function textDiff(texts) {
  const stretches = wordDiff(...texts);
  return pairOf(".text", (side) => (texts[side] ? marked(stretches[side], side) : h("span.faint", null, "(empty)")));
}

function lineDiff(texts, isJson) {
  // In JSON, a comma comes and goes with the next entry.
  const key = (line) => (isJson ? line.replace(/,$/, "") : line);
  const rows = aligned(...texts.map((text) => text.split("\n")), key, true);
  const differs = rows.map(([a, b]) => a === undefined || b === undefined || key(a) !== key(b));
  const line = (i) => {
    const stretches = differs[i] ? wordDiff(rows[i][0] ?? "", rows[i][1] ?? "") : rows[i].map((t) => [[t, false]]);
    const node = pairOf(".line", (side) => marked(stretches[side], side));
    [...node.children].forEach((cell, side) => {
      cell.dataset.change = !differs[i] ? "" : rows[i][side] === undefined ? "none" : side ? "+" : "−";
    });
    return node;
  };
  const isNear = (i) => rows.length < 30 || differs.slice(Math.max(i - CONTEXT, 0), i + CONTEXT + 1).includes(true);
  const block = h(".lines");
  for (let i = 0; i < rows.length; ) {
    const hidden = [];
    while (i < rows.length && !isNear(i)) hidden.push(i++);
    const unfold = (event) => event.currentTarget.replaceWith(...hidden.map(line));
    if (hidden.length) block.append(h("button.fold", { onclick: unfold }, `${hidden.length} unchanged lines`));
    else block.append(line(i++));
  }
  return block;
}

function outputDiff(outputs) {
  if (!outputs[0] || !outputs[1]) {
    return pairOf(".text", (side) => outputs[side]?.raw ?? outputs[side]?.text ?? h("span.faint", null, "(no output)"));
  }
  const isJson = outputs.every((output) => output.kind === "json");
  const texts = outputs.map((output) => (isJson ? output.text : output.raw ?? output.text));
  const body = isJson || outputs.some((o) => o.kind === "code") ? lineDiff(texts, isJson) : textDiff(texts);
  const [left, right] = outputs.map((output) => output.raw ?? output.text);
  const sameBare = texts[0].replace(/\s/g, "") === texts[1].replace(/\s/g, "");
  const note = left === right ? "Identical." : sameBare && `Only the spacing${isJson ? " or the order of keys" : ""} differs.`;
  return [body, note && h(".faint.same", null, note)];
}

function checksOf(trials) {
  const names = [...new Set(trials.flatMap((trial) => (trial.grades ?? []).map(([name]) => name)))];
  const find = (side, name) => trials[side].grades?.find((grade) => grade[0] === name);
  const isFine = (name) => [0, 1].every((side) => find(side, name)?.[1] === "pass");
  return names.sort((a, b) => isFine(a) - isFine(b)).map((name) => pairOf(".grade", (side) => {
    const [, status, score, reason] = find(side, name) ?? [];
    if (status === undefined) return null;
    const number = score !== null && (status === null || (score !== 0 && score !== 1)) && ` ${+score.toPrecision(4)}`;
    return [markOf({ mark: status ?? "unscored" }), h("span", null, h("b", null, name), number, reason && h("span.reason", null, reason))];
  }));
}

// Calls that are the same line up first; between them, calls of the same tool.
function stepsOf(trials) {
  const calls = trials.map((trial) => (trial.calls ?? []).map((call, i) => ({ ...call, number: i + 1 })));
  const rows = [];
  let loose = [[], []];
  const settle = () => {
    rows.push(...aligned(...loose, (call) => call.name, false));
    loose = [[], []];
  };
  for (const row of aligned(...calls, (call) => call.name + call.arguments, false)) {
    if (row[0] && row[1]) settle(), rows.push(row);
    else loose[row[0] ? 0 : 1].push(row[0] ?? row[1]);
  }
  settle();
  return rows.map((row) => {
    const stretches = row[0] && row[1] && wordDiff(row[0].arguments, row[1].arguments);
    return pairOf(".step", (side) => {
      const call = row[side];
      if (!call) return null;
      const name = stretches ? h("b", null, call.name) : h(side ? "ins" : "del", null, h("b", null, call.name));
      const result = call.result !== undefined && h(call.failed ? ".result.failed" : ".result", { title: call.result }, call.failed ? "✗ " : "→ ", call.result);
      return [h("span.number", null, call.number), h("", null, name, " ", h("span.arguments", null, stretches ? marked(stretches[side], side) : call.arguments), result)];
    });
  });
}

function section(title, ...content) {
  return content.flat(Infinity).some(Boolean) && [h(".heading", null, title), content];
}

function caseDetail(detail, names, open, choose) {
  const runs = [detail.runs[0], detail.runs.at(-1)], trials = runs.map((own, side) => own[open[side]]);
  const picker = (side) => [
    h("b.run", null, side ? names.at(-1) : names[0]),
    runs[side].map((trial, i) => markOf(trial, "button", {
      "aria-pressed": i === open[side],
      "aria-label": `trial ${trial.trial ?? i}: ${trial.value ?? trial.mark}`,
      onclick: () => choose(side, i),
    })),
    h("span.faint", null, [`trial ${trials[side].trial ?? open[side]}`, trials[side].value, trials[side].usage].filter(Boolean).join(" · ")),
  ];
  const warnings = (side) => [trials[side].error, trials[side].truncated && "Cut off at the token limit."];
  const components = [...new Set(trials.flatMap((trial) => Object.keys(trial.components ?? {})))];
  const sources = trials.map((trial) => (trial.sources ?? []).join("\n"));
  const facts = [...(detail.input === null ? [] : [["input", detail.input]]), ...detail.key];
  return [
    h(".title", null, h("b.id", null, detail.id), statusOf(detail.status), h("span.faint", null, detail.move)),
    h(".facts", null, facts.map(([name, text]) => [h("span.faint", null, name), h(".fact", null, text)])),
    h(".tags", null, detail.tags.map(([name, text]) => h("span.tag", null, h("span.faint", null, `${name} `), text))),
    pairOf(".picker", picker),
    [0, 1].some((side) => warnings(side).some(Boolean)) &&
      pairOf(".warnings", (side) => warnings(side).map((text) => text && h(".warning", null, "! ", text))),
    h(".outputs", null, outputDiff(trials.map((trial) => trial.output))),
    section("Checks", checksOf(trials)),
    section("Tool calls", !trials[0].calls !== !trials[1].calls && pairOf(".faint", (side) => !trials[side].calls && "(none)"), stepsOf(trials)),
    trials.some((trial) => trial.turns) && h("details", null, h("summary.heading", null, "Conversation"),
      pairOf("", (side) => (trials[side].turns ?? []).map(([role, text]) => h(".turn", null, h("b", null, `${role} `), text)))),
    section("Sources", sources.some(Boolean) && textDiff(sources)),
    components.map((name) => section(`Component ${name}`, outputDiff(trials.map((trial) => trial.components?.[name])))),
  ];
}
