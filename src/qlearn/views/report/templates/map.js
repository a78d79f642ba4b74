async function unpack(text) {
  const bytes = Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

// A frame is packed as the four bytes of its floats, plane by plane, and then its policy.
async function readFrame(frame, actions) {
  const bytes = await unpack(frame.packed);
  const cells = bytes.length / (4 * actions + 1) * actions;
  const floats = new Uint8Array(4 * cells).map((_, i) => bytes[(i & 3) * cells + (i >> 2)]);
  return { ...frame, q: new Float32Array(floats.buffer), policy: bytes.subarray(4 * cells) };
}

function makeShades(ramp) {
  const stops = ramp.map((colour) => [1, 3, 5].map((i) => parseInt(colour.slice(i, i + 2), 16)));
  return Array.from({ length: 256 }, (_, i) => {
    const place = i / 256 * (stops.length - 1), stop = Math.floor(place);
    return `rgb(${stops[stop].map((low, c) => low + (place - stop) * (stops[stop + 1][c] - low))})`;
  });
}

async function showMap(map) {
  const LENS = 9, SMALLEST_MARKED = 11; // in tiles, and in pixels
  const { columns, colours } = map, letters = map.tiles.split(",");
  const rows = letters.length / columns, actions = map.actions.length;
  const live = await unpack(map.live), shades = makeShades(map.ramp);
  const frames = await Promise.all(map.frames.map((frame) => readFrame(frame, actions)));
  const canvas = byId("map"), lens = byId("lens"), ground = document.createElement("canvas");
  const showBars = makeBars(byId("tile-bars"), map.actions);
  let frame = frames.at(-1), layer = 0, pointed = frame.routes[0][0] ?? 0, size = 1;

  const stateOf = (tile) => map.layers[layer].states?.[tile] ?? tile;
  const valuesOf = (state) => [...frame.q.subarray(state * actions, (state + 1) * actions)];
  const isLearned = (state) => live[state] && valuesOf(state).some((q) => q !== 0 && q > -Infinity);
  const placeOf = (tile) => [tile % columns, Math.floor(tile / columns)];

  function colourOf(tile) {
    const state = stateOf(tile), [low, high] = frame.range;
    if (!isLearned(state)) return (!live[state] && map.key[letters[tile]]?.[1]) || colours.unlearned;
    const share = (frame.q[state * actions + frame.policy[state]] - low) / (high - low);
    return shades[Math.max(0, Math.min(255, Math.floor(256 * share)))];
  }

  function write(pen, text, x, y, height, colour) {
    pen.save();
    pen.translate(x, y);
    pen.scale(height / 20, height / 20); // browsers round a font's size, so it can't be a fraction
    Object.assign(pen, { font: "bold 20px sans-serif", textAlign: "center", textBaseline: "middle", fillStyle: colour });
    pen.fillText(text, 0, 1);
    pen.restore();
  }

  function stroke(pen, points, width, colour) {
    Object.assign(pen, { lineWidth: width, strokeStyle: colour, lineCap: "round", lineJoin: "round" });
    pen.beginPath();
    for (const [x, y] of points) pen.lineTo(x, y);
    pen.stroke();
  }

  function mark(pen, tile) {
    const state = stateOf(tile), letter = letters[tile], [x, y] = placeOf(tile).map((n) => n + 0.5);
    const move = isLearned(state) && map.marks[frame.policy[state]];
    if (Array.isArray(move)) {
      const at = (ahead, aside) => [x + ahead * move[1] + aside * move[0], y + ahead * move[0] + aside * move[1]];
      stroke(pen, [at(-0.2, 0), at(0.2, 0), at(0.05, 0.14), at(0.2, 0), at(0.05, -0.14)], 0.055, colours.ink);
    } else if (move) write(pen, move, x, y, 0.45, colours.ink);
    if (!(letter in map.key) || letter === "#") return;
    const ink = map.dark.includes(letter) ? colours.ink : "white", wide = Math.max(1, 0.75 * letter.length);
    if (!live[state]) return write(pen, letter, x, y, 0.5 / wide, ink);
    pen.fillStyle = map.key[letter][1];
    pen.beginPath();
    pen.arc(x - 0.3, y - 0.3, 0.17, 0, 7);
    pen.fill();
    write(pen, letter, x - 0.3, y - 0.3, 0.24 / wide, ink);
  }

  // Draws some of the tiles, `side` pixels wide each. Returns a pen whose unit is a tile.
  function paint(target, left, top, wide, high, side) {
    const scale = side * devicePixelRatio, pen = target.getContext("2d"), edge = (n) => Math.round(n * scale);
    Object.assign(target, { width: edge(wide) || 1, height: edge(high) || 1 });
    const tiles = Array.from({ length: wide * high }, (_, i) => (top + Math.floor(i / wide)) * columns + left + i % wide);
    const gap = side >= 2 * SMALLEST_MARKED ? 1 : 0;
    tiles.forEach((tile, i) => {
      const x = i % wide, y = Math.floor(i / wide);
      pen.fillStyle = colourOf(tile);
      pen.fillRect(edge(x), edge(y), edge(x + 1) - edge(x) - gap, edge(y + 1) - edge(y) - gap);
    });
    pen.setTransform(scale, 0, 0, scale, -left * scale, -top * scale);
    const route = frame.routes[layer].map((tile) => placeOf(tile).map((n) => n + 0.5));
    stroke(pen, route, Math.max(0.3, 3 / side), colours.route);
    for (const [y, x] of map.fences) stroke(pen, [[x + 1, y], [x + 1, y + 1]], 0.08, colours.ink);
    if (side >= SMALLEST_MARKED) tiles.forEach((tile) => mark(pen, tile));
    return pen;
  }

  function outline(pen, side) {
    const [x, y] = placeOf(pointed), out = Math.max(0, 5 / side - 0.5) - 1 / side;
    for (const [width, colour] of [[4, "white"], [2, colours.ink]]) {
      Object.assign(pen, { lineWidth: width / side, strokeStyle: colour });
      pen.strokeRect(x - out, y - out, 1 + 2 * out, 1 + 2 * out);
    }
  }

  function point(tile) {
    pointed = tile;
    const [x, y] = placeOf(tile), state = stateOf(tile), kind = map.key[letters[tile]]?.[0];
    byId("tile").textContent = `Row ${y}, column ${x}${kind ? ` (${kind})` : ""}`;
    showBars(live[state] ? valuesOf(state) : [], isLearned(state) ? [frame.policy[state]] : [], live[state] ? "not legal" : "-");
    Object.assign(canvas, { width: ground.width, height: ground.height });
    const pen = canvas.getContext("2d");
    pen.drawImage(ground, 0, 0);
    pen.scale(size * devicePixelRatio, size * devicePixelRatio);
    outline(pen, size);
    lens.hidden = size >= 1.5 * SMALLEST_MARKED;
    if (lens.hidden) return;
    const wide = Math.min(LENS, columns), high = Math.min(LENS, rows), side = 28;
    const first = (at, count, all) => Math.max(0, Math.min(at - (count >> 1), all - count));
    lens.style.width = `${wide * side}px`;
    outline(paint(lens, first(x, wide, columns), first(y, high, rows), wide, high, side), side);
  }

  function draw() {
    size = Math.min(Math.max(canvas.parentElement.clientWidth, 100) / columns, 640 / rows, 88);
    canvas.style.width = `${size * columns}px`;
    paint(ground, 0, 0, columns, rows, size);
    ["lowest", "highest"].forEach((id, i) => { byId(id).textContent = number(frame.range[i]); });
    point(pointed);
  }

  const slider = byId("map-slider");
  if (slider) {
    const show = () => {
      frame = frames[slider.value];
      byId("map-step").textContent = `step ${frame.step.toLocaleString("en-US")}`;
      draw();
    };
    const replay = makeTimer(byId("map-play"), Math.max(200, 3000 / frames.length), () => {
      slider.value = (slider.valueAsNumber + 1) % frames.length;
      show();
      return frame !== frames.at(-1);
    });
    slider.addEventListener("input", () => { replay(false); show(); });
    show();
  } else draw();

  let walked = -1;
  const walk = makeTimer(byId("walk"), Math.max(15, Math.min(400, 12000 / frames.at(-1).routes[0].length)), () => {
    const route = frame.routes[layer];
    walked = walked + 1 < route.length ? walked + 1 : 0;
    point(route[walked]);
    return walked + 1 < route.length;
  });

  function pointAt(x, y) {
    const within = (n, count) => Math.max(0, Math.min(Math.floor(n), count - 1));
    walk(false);
    point(within(y, rows) * columns + within(x, columns));
  }
  for (const kind of ["pointermove", "pointerdown"]) {
    canvas.addEventListener(kind, (event) => pointAt(event.offsetX / size, event.offsetY / size));
  }
  canvas.addEventListener("keydown", (event) => {
    const move = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key];
    if (!move) return;
    event.preventDefault();
    pointAt(...placeOf(pointed).map((n, i) => n + move[i]));
  });

  // Some choices can't occur together, so the menu just used wins and the other may give way.
  const menus = [...document.querySelectorAll("select")];
  const showChoice = () => menus.forEach((menu) => { menu.value = map.layers[layer].choice[menu.name]; });
  for (const used of menus) {
    used.addEventListener("change", () => {
      const find = (some) => map.layers.findIndex(({ choice }) => some.every((menu) => choice[menu.name] === menu.value));
      layer = find(menus) >= 0 ? find(menus) : find([used]);
      showChoice();
      draw();
    });
  }
  showChoice();
  addEventListener("resize", draw);
}
