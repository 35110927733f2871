// The engagement chart, and under it the posts that are brushed.

async function mountBrush({ model, el }) {
  const chart = h(".chart"), list = h(".brushed");
  const root = h(".root", { "data-lm-suppress-shortcuts": "true" }, chart, list);
  root.classList.add("tex2jax_ignore", "mathjax_ignore");
  el.append(root);

  const drawPosts = () => {
    const { total, rows = [] } = model.get("_posts");
    const heading = total === undefined ? "Drag over the chart to read those posts."
      : `${total.toLocaleString("en")} selected` + (total > rows.length ? `; the first ${rows.length} are shown` : "");
    list.replaceChildren(h(".faint", { role: "status" }, heading), ...rows.map((post) =>
      h(".post", null, h("b", null, post.id), post.bucket !== "no bucket" && h("span.status", null, post.bucket), h("", null, post.text))));
  };
  model.on("change:_posts", drawPosts);
  drawPosts();

  const { view } = await vegaEmbed(chart, structuredClone(model.get("_spec")), { actions: false, renderer: "svg" });
  let waiting;
  const report = () => {
    const { x, y } = view.signal("brush") ?? {};
    model.set("_box", x && y ? { score: view.signal("score"), outcome: view.signal("outcome"), x, y } : {});
    model.save_changes();
  };
  for (const name of ["brush", "score", "outcome"])
    view.addSignalListener(name, () => (clearTimeout(waiting), (waiting = setTimeout(report, 40))));
  return () => (model.off("change:_posts", drawPosts), view.finalize());
}
