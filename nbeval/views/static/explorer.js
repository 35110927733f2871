// The explorer's frame: filters, the list of cases, and keys. `model` is the widget's or the report's.

function mount(element, model) {
  const options = model.get("_options"), listeners = [];
  const on = (name, draw) => (listeners.push([`change:${name}`, draw]), model.on(`change:${name}`, draw), draw());
  const set = (name, value) => (model.set(name, value), model.save_changes());
  const goTo = (position) => set("position", Math.max(0, Math.min(position, model.get("_page").total - 1)));

  const verdict = h(".verdict");
  verdict.innerHTML = model.get("_verdict"); // A card, escaped by its template.
  const chips = h(".chips"), grid = h(".grid"), pager = h(".pager");
  const list = h(".list", { tabindex: 0, role: "listbox", "aria-label": "Cases" });
  const detail = h(".detail", { tabindex: -1 });

  const option = (value, label) => h("option", { value }, label);
  const check = h("select", { "aria-label": "Check", onchange: () => set("check", check.value) },
    option("", "Any check"), options.checks.map((name) => option(name, `Failed ${name}`)));
  const tag = h("select", { "aria-label": "Tag", onchange: () => set("tag", JSON.parse(tag.value)) },
    option("[]", "Any tag"), Object.entries(options.tags).map(([name, values]) =>
      h("optgroup", { label: name }, values.map((value) => option(JSON.stringify([name, value]), `${name}: ${value}`)))));
  let typing, searched = "";
  const search = h("input", { type: "search", placeholder: "Search", "aria-label": "Search",
    oninput: () => (clearTimeout(typing), (typing = setTimeout(() => set("search", (searched = search.value)), 150))) });
  const toggle = h("button.chip", { onclick: () => set("show_grid", !model.get("show_grid")) }, "Trial grid");

  let open = [0, 0];
  const drawDetail = () => {
    const shown = model.get("_detail");
    const choose = (side, i) => ((open[side] = i), drawDetail(), list.focus({ preventScroll: true }));
    detail.replaceChildren(h("", null, shown.runs ? caseDetail(shown, options.names, open, choose) : h(".empty", null, "No case matches these filters.")));
  };
  const drawSelection = () => {
    const chosen = model.get("position") - model.get("_page").start;
    [...list.children].forEach((row, i) => row.setAttribute("aria-selected", i === chosen));
    const row = list.children[chosen];
    if (row) list.scrollTop = Math.max(Math.min(list.scrollTop, row.offsetTop), row.offsetTop + row.offsetHeight - list.clientHeight);
  };
  const drawList = () => {
    const { start, total, rows } = model.get("_page");
    list.replaceChildren(...rows.map((row, i) => h(".row", { role: "option", onclick: () => goTo(start + i) },
      h(".label", null, h("span.id", { title: row.id }, row.id), statusOf(row.status)),
      h(".marks", null, row.marks.map((own, side) => [side > 0 && h("span.faint", null, "→"), h("span.trials", null, own.map((trial) => markOf(trial)))])))));
    const turn = (label, sign, to, can) => h("button.chip", { "aria-label": label, disabled: can ? null : "", onclick: () => goTo(to) }, sign);
    const range = total ? `${(start + 1).toLocaleString("en")}–${(start + rows.length).toLocaleString("en")} of ` : "";
    pager.replaceChildren(h("span.faint", null, `${range}${total.toLocaleString("en")}`), h("span.faint.keys", null, "↑↓ case  ←→ trial"),
      ...(rows.length < total ? [turn("Previous page", "‹", start - 1, start > 0), turn("Next page", "›", start + rows.length, start + rows.length < total)] : []));
    drawSelection();
  };
  const drawGrid = () => {
    grid.innerHTML = model.get("_grid"); // An SVG chart, in which Vega has escaped the labels.
    for (const mark of grid.querySelectorAll(".role-mark [aria-label]")) {
      const title = document.createElementNS("http://www.w3.org/2000/svg", "title");
      const [, place, label] = mark.getAttribute("aria-label").match(/^(\d+)\. (.*)/s) ?? [];
      title.textContent = label;
      mark.append(title);
      mark.addEventListener("click", () => (model.openFromGrid?.(), goTo(place - 1), list.focus({ preventScroll: true })));
    }
  };
  const onKey = (event) => {
    const move = { ArrowUp: -1, ArrowDown: 1 }[event.key], turn = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    const runs = model.get("_detail").runs;
    if (event.target.tagName === "SELECT" || !(move || (turn && runs && event.target !== search))) return;
    event.preventDefault();
    event.stopPropagation();
    if (move) return goTo(model.get("position") + move);
    const side = event.shiftKey ? 0 : 1, count = runs.at(-side).length;
    open[side] = (open[side] + turn + count) % count;
    drawDetail();
  };

  // The attribute keeps JupyterLab's shortcuts, and the classes MathJax, out of this element.
  const root = h(".root", { onkeydown: onKey, "data-lm-suppress-shortcuts": "true" },
    verdict,
    h(".filters", null, chips, options.checks.length > 0 && check, tag.options.length > 1 && tag, search, toggle),
    grid,
    h(".body", null, h(".side", null, list, pager), detail));
  root.classList.add("tex2jax_ignore", "mathjax_ignore");
  element.replaceChildren(root);

  const everything = options.statuses.reduce((sum, [, count]) => sum + count, 0);
  on("status", () => chips.replaceChildren(...[["", everything], ...options.statuses].map(([status, count]) =>
    h("button.chip", { "aria-pressed": status === model.get("status"), "data-status": status, onclick: () => (set("status", status), list.focus({ preventScroll: true })) },
      `${status || "all"} `, h("span.faint", null, count.toLocaleString("en"))))));
  on("check", () => (check.value = model.get("check")));
  on("tag", () => (tag.value = JSON.stringify(model.get("tag"))));
  on("search", () => model.get("search") !== searched && (search.value = searched = model.get("search")));
  on("show_grid", () => toggle.setAttribute("aria-pressed", model.get("show_grid")));
  on("_grid", drawGrid);
  on("_page", drawList);
  on("position", drawSelection);
  on("_detail", () => ((open = [...(model.get("_detail").open ?? [])]), drawDetail(), (detail.scrollTop = 0)));
  return () => listeners.forEach(([name, draw]) => model.off(name, draw));
}
