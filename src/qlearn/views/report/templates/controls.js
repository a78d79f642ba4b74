const byId = (id) => document.getElementById(id);

function number(value) {
  const size = Math.abs(value);
  if (size && (size < 1e-4 || size >= 1e15)) return value.toExponential(3);
  const digits = size >= 1000 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 4 };
  return (value + 0).toLocaleString("en-US", digits);
}

// Returns a function that shows one value for each name. `absent` stands in for a missing one.
function makeBars(parent, names) {
  const rows = names.map((name) => {
    const [label, track, bar, figure] = ["span", "div", "i", "output"].map((tag) => document.createElement(tag));
    label.textContent = name;
    track.append(bar);
    parent.append(label, track, figure);
    return { bar, figure };
  });
  return (values, best, absent) => {
    const known = values.filter(Number.isFinite);
    const low = Math.min(...known), high = Math.max(...known);
    rows.forEach(({ bar, figure }, i) => {
      const isKnown = Number.isFinite(values[i]);
      const share = high > low ? (values[i] - low) / (high - low) : 0;
      bar.style.width = isKnown ? `${15 + 85 * share}%` : "0";
      bar.className = best.includes(i) ? "best" : "";
      figure.textContent = isKnown ? number(values[i]) : absent;
    });
  };
}

// Makes a button start and stop calls of `advance`, which returns false to stop. Returns the switch.
function makeTimer(button, milliseconds, advance) {
  const label = button.textContent;
  let timer = null;
  function run(on) {
    clearInterval(timer);
    timer = on ? setInterval(() => advance() || run(false), milliseconds) : null;
    button.textContent = on ? "Pause" : label;
  }
  button.addEventListener("click", () => run(timer === null));
  return run;
}
