function showFilm(film) {
  const slider = byId("film-slider");
  const showBars = makeBars(byId("film-bars"), film.actions);

  function show() {
    const frame = film.frames[slider.value], isOver = frame.action === null;
    byId("scene")[film.drawn ? "src" : "textContent"] = frame.scene;
    byId("film-title").textContent = isOver ? "The episode is over" : `${frame.mover}: ${frame.action}`;
    byId("film-step").textContent = `${frame.step}, return ${number(frame.total)}`;
    showBars(isOver ? [] : frame.values, frame.best, isOver ? "-" : "not legal");
  }

  const run = makeTimer(byId("film-play"), 1000 / film.rate, () => {
    slider.value = (slider.valueAsNumber + 1) % film.frames.length;
    show();
    return true;
  });
  slider.addEventListener("input", () => { run(false); show(); });
  show();
  run(!matchMedia("(prefers-reduced-motion: reduce)").matches);
}
