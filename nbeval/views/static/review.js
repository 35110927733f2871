// The review page. A digit chooses, typing gives the reason, and Enter moves on.

function mountReview({ model, el }) {
  const drafts = new Map(); // By position: what was last typed here, which Python may not have yet.
  let entry, edits = 0;
  const current = () => drafts.get(entry.position);
  const isLoading = () => entry.position !== model.get("_position");

  const steps = h(".steps"), tally = h("span.faint"), saved = h("span.saved", { role: "status" });
  const stage = h(".stage"), buttons = h(".choices", { role: "radiogroup", "aria-label": "Your decision" });
  const reason = h("input.reason", { type: "text", placeholder: "Why? Then press Enter", "aria-label": "Reason",
    oninput: () => ((current().reason = reason.value), send()) });
  const back = h("button.chip", { onclick: () => goTo(entry.position - 1), "aria-label": "Previous" }, "←");
  const next = h("button.chip", { onclick: () => goTo(entry.position + 1), "aria-label": "Next" }, "→");
  const root = h(".root.review", { tabindex: 0, "data-lm-suppress-shortcuts": "true", onkeydown: onKey },
    h(".top", null, h("b", null, model.get("_title")), tally, saved), steps, stage,
    h(".desk", null, buttons, h(".why", null, reason, back, next)));
  root.classList.add("tex2jax_ignore", "mathjax_ignore");

  function send() {
    if (current().choice === null) return;
    model.send({ position: entry.position, ...current(), edit: ++edits });
    saved.textContent = "Storing…";
  }

  function choose(choice) {
    current().choice = choice;
    drawChoices();
    send();
    reason.focus({ preventScroll: true });
  }

  function goTo(position) {
    root.focus({ preventScroll: true });
    if (position < 0 || position >= model.get("_done").length) return;
    model.set("_position", position);
    model.save_changes();
  }

  function onKey(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    event.stopPropagation();
    const isTyping = event.target === reason, digit = (Number(event.key) + 9) % 10;
    // A key pressed before the next item shows must not land on this one, nor on one unseen.
    if (isLoading()) return event.preventDefault();
    if (event.key === "Enter" && event.target.tagName !== "BUTTON") goTo(entry.position + 1);
    else if (event.key === "Escape") root.focus({ preventScroll: true });
    else if (isTyping) return;
    else if (/^\d$/.test(event.key) && digit < entry.choices.length) choose(digit);
    else if (event.key === "ArrowLeft") goTo(entry.position - 1);
    else if (event.key === "ArrowRight") goTo(entry.position + 1);
    else return;
    event.preventDefault();
  }

  const block = (title, { text, images = [] }, kind = "") =>
    h(`.block${kind}`, null, h(".caption", null, title),
      text || !images.length ? h(".words", null, text || h("span.faint", null, "(empty)")) : null,
      images.map((src) => h("img", { src, alt: `An image of ${title}` })));
  const sideBySide = (title, parts, kind) =>
    h(".pair", null, parts.map((part, i) => block(parts.length > 1 ? `${title} ${"AB"[i]}` : title, part, kind)));

  function drawChoices() {
    buttons.replaceChildren(...entry.choices.map((label, i) =>
      h("button.choice", { role: "radio", "aria-checked": current().choice === i, onclick: () => isLoading() || choose(i) },
        i < 10 && h("kbd", null, (i + 1) % 10), label)));
  }

  function drawSteps() {
    const done = model.get("_done"), count = done.filter(Boolean).length;
    tally.textContent = count === done.length ? `All ${count} decided` : `${count} of ${done.length} decided`;
    steps.replaceChildren(...done.map((isDone, i) => h("button.step", { "data-done": isDone,
      "aria-current": i === entry.position, "aria-label": `Item ${i + 1}`, tabindex: -1, onclick: () => goTo(i) })));
    back.disabled = entry.position === 0;
    next.disabled = entry.position === done.length - 1;
  }

  function drawEntry() {
    entry = model.get("_entry");
    if (!drafts.has(entry.position)) drafts.set(entry.position, { choice: entry.choice, reason: entry.reason ?? "" });
    stage.replaceChildren(sideBySide("Input", entry.inputs), sideBySide("Output", entry.outputs, ".under"),
      ...[entry.opinions, entry.context].map((parts) => h(".pair", null, parts.map(([title, text]) => block(title, { text })))));
    stage.scrollTop = 0;
    reason.value = current().reason;
    drawChoices();
    drawSteps();
  }

  function drawSaved() {
    const { edit, fault } = model.get("_saved");
    saved.dataset.fault = Boolean(fault);
    if (fault || edit === edits) saved.textContent = fault ?? "Stored";
  }

  const listeners = Object.entries({ _entry: drawEntry, _done: drawSteps, _saved: drawSaved });
  for (const [name, draw] of listeners) model.on(`change:${name}`, draw);
  drawEntry();
  el.append(root);
  return () => listeners.forEach(([name, draw]) => model.off(`change:${name}`, draw));
}
