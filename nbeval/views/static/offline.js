// In a report, this stands in for the kernel.

function offlineModel({ options, cases, pageSize, grid }) {
  const cleared = { status: "", check: "", tag: [], search: "" };
  const state = { ...cleared, position: 0, show_grid: false, _verdict: "", _options: options };
  const listeners = {}, texts = new Map();
  const textOf = (shown) => {
    const said = () => shown.runs.flat().flatMap((trial) => [trial.output?.raw ?? trial.output?.text, trial.error]);
    if (!texts.has(shown)) texts.set(shown, [shown.id, shown.input, ...shown.tags.map((tag) => tag[1]), ...said()].join("\n").toLowerCase());
    return texts.get(shown);
  };
  const passes = (shown) =>
    (!state.status || shown.status === state.status) &&
    (!state.check || shown.failing.includes(state.check)) &&
    (!state.tag.length || shown.labels[state.tag[0]].includes(state.tag[1])) &&
    (!state.search.trim() || textOf(shown).includes(state.search.trim().toLowerCase()));
  const update = (changes) => {
    const before = { ...state };
    Object.assign(state, changes);
    const matches = cases.filter(passes), start = state.position - (state.position % pageSize);
    state._page = { start, total: matches.length, rows: matches.slice(start, start + pageSize) };
    state._detail = matches[state.position] ?? {};
    state._grid = state.show_grid ? grid : "";
    for (const name in state) if (state[name] !== before[name]) listeners[`change:${name}`]?.();
  };
  update({});
  return {
    get: (name) => state[name],
    set: (name, value) => update(name in cleared ? { [name]: value, position: 0 } : { [name]: value }),
    on: (event, listener) => (listeners[event] = listener),
    save_changes() {},
    openFromGrid: () => update(cleared), // The grid was drawn once, of every case.
  };
}
