// Measured values against the model's, on logarithmic axes.
// The plot is a grid with one dot to a cell, so that no dot hides another and a click has one meaning.

const LEAST = 1 / 16; // where zero is drawn
const MARGIN = { left: 46, right: 10, top: 12, bottom: 34 };
const MOST_OVER_MODEL = 8;
const CELL = 11; // pixels
const LAYERS = ["new", "differs", "inconclusive", "agrees"];
const LEAST_SLICE = 0.12; // of a dot, so that one finding among many values shows

const layerOf = (row) => (row.model === null || row.value === null ? -1 : LAYERS.indexOf(isAlarm(row) ? "new" : row.verdict));

// A dot's address is the range of its values, which holds in a window of any size.
function dotAddress(members) {
  const range = (name) => [Math.min, Math.max].map((most) => members.reduce((found, row) => most(found, row[name]), members[0][name]));
  return [...range("model"), ...range("value")].join("_");
}

function isInDot(address) {
  const [left, right, bottom, top] = address.split("_").map(Number);
  return (row) => layerOf(row) >= 0 && left <= row.model && row.model <= right && bottom <= row.value && row.value <= top;
}

class Scatter {
  constructor(canvas, tip, onChoose) {
    Object.assign(this, { canvas, rows: [], dots: new Map() });
    canvas.onmousemove = (event) => {
      const dot = this.dotAt(event);
      tip.hidden = !dot;
      canvas.style.cursor = dot ? "pointer" : "";
      if (!dot) return;
      const [row] = dot.rows;
      const more = dot.rows.length > 1 ? ` and ${grouped(dot.rows.length - 1)} more` : "";
      tip.textContent = `${row.subject.name.slice(0, 32)}${more}\nmeasured ${measured(row)}, model ${decimals(row.model)}`;
      const left = Math.min(dot.x + CELL, canvas.clientWidth - tip.offsetWidth);
      Object.assign(tip.style, { left: `${left}px`, top: `${dot.y + CELL}px` });
    };
    canvas.onmouseleave = () => (tip.hidden = true);
    canvas.onclick = (event) => this.dotAt(event) && onChoose(dotAddress(this.dotAt(event).rows));
    addEventListener("resize", () => this.show(this.rows, this.address));
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.show(this.rows, this.address));
  }

  static cellAt = (x, y) => Math.floor(x / CELL) * 4096 + Math.floor(y / CELL);

  dotAt(event) {
    return this.dots.get(Scatter.cellAt(event.offsetX, event.offsetY));
  }

  show(shown, address) {
    const { canvas } = this;
    const [width, height] = [canvas.clientWidth, canvas.clientHeight];
    Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    const plotted = shown.filter((row) => layerOf(row) >= 0);
    const greatest = (name) => 1.5 * plotted.reduce((most, row) => Math.max(most, row[name]), 4);
    Object.assign(this, { rows: shown, address, dots: new Map(), greatest: { model: greatest("model") } });
    // A few opcodes take thousands of cycles. They share the top row, and leave room for the rest.
    this.greatest.value = Math.min(greatest("value"), MOST_OVER_MODEL * this.greatest.model);
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    const share = (value, most) => Math.log((1.3 * Math.min(Math.max(value, LEAST), most)) / LEAST) / Math.log((1.3 * most) / LEAST);
    const x = (value) => MARGIN.left + share(value, this.greatest.model) * (width - MARGIN.left - MARGIN.right);
    const y = (value) => height - MARGIN.bottom - share(value, this.greatest.value) * (height - MARGIN.top - MARGIN.bottom);
    const style = getComputedStyle(canvas);
    const colour = (name) => style.getPropertyValue(`--${name}`);
    this.drawAxes(pen, x, y, colour, width, height);

    const centre = (pixels) => (Math.floor(pixels / CELL) + 0.5) * CELL;
    for (const row of plotted) {
      const [left, top] = [x(row.model), y(row.value)];
      const cell = Scatter.cellAt(left, top);
      if (!this.dots.has(cell)) this.dots.set(cell, { x: centre(left), y: centre(top), rows: [], counts: LAYERS.map(() => 0) });
      const dot = this.dots.get(cell);
      dot.rows.push(row);
      dot.counts[layerOf(row)] += 1;
    }
    for (const dot of this.dots.values()) this.drawDot(pen, dot, colour, address && dot.rows.some(isInDot(address)));
  }

  drawDot(pen, dot, colour, isChosen) {
    const radius = Math.min(CELL / 2, (this.rows.length < 500 || dot.counts[0] ? 4 : 2) + Math.log10(dot.rows.length));
    const slices = dot.counts.map((count) => count && Math.max(count / dot.rows.length, LEAST_SLICE));
    const turn = (2 * Math.PI) / slices.reduce((sum, slice) => sum + slice);
    let angle = -Math.PI / 2;
    slices.forEach((slice, layer) => {
      pen.fillStyle = colour(LAYERS[layer]);
      pen.beginPath();
      pen.moveTo(dot.x, dot.y);
      pen.arc(dot.x, dot.y, radius, angle, (angle += slice * turn));
      pen.fill();
    });
    pen.strokeStyle = colour("text");
    if (isChosen) pen.strokeRect(dot.x - CELL / 2 - 1, dot.y - CELL / 2 - 1, CELL + 2, CELL + 2);
  }

  drawAxes(pen, x, y, colour, width, height) {
    const stroke = (name, x1, y1, x2, y2) => {
      pen.strokeStyle = colour(name);
      pen.beginPath();
      pen.moveTo(x1, y1);
      pen.lineTo(x2, y2);
      pen.stroke();
    };
    const bottom = height - MARGIN.bottom;
    Object.assign(pen, { font: "11px system-ui, sans-serif", fillStyle: colour("quiet"), textBaseline: "middle" });
    const label = (tick) => (tick === LEAST ? "0" : tick < 1024 ? String(tick) : `${tick / 1024}k`);
    pen.textAlign = "right";
    for (let tick = LEAST; tick < this.greatest.value; tick *= 4) {
      stroke("line", MARGIN.left, y(tick), width - MARGIN.right, y(tick));
      pen.fillText(label(tick), MARGIN.left - 4, y(tick));
    }
    pen.textAlign = "center";
    for (let tick = LEAST; tick < this.greatest.model; tick *= 4) {
      stroke("line", x(tick), MARGIN.top, x(tick), bottom);
      pen.fillText(label(tick), x(tick), bottom + 10);
    }
    const end = Math.min(this.greatest.model, this.greatest.value);
    stroke("quiet", x(LEAST), y(LEAST), x(end), y(end));
    pen.fillText("model", (MARGIN.left + width) / 2, height - 7);
    pen.save();
    pen.rotate(-Math.PI / 2);
    pen.fillText("measured", -bottom / 2, 7);
    pen.restore();
  }
}
