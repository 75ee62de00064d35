// Measured values against the model's, on logarithmic axes. Values that would overlap share a dot.

const LEAST = 1 / 16; // where zero is drawn
const MARGIN = { left: 46, right: 10, top: 8, bottom: 34 };
const CELL = 4;
const LAYERS = ["inconclusive", "agrees", "differs", "new"];

class Scatter {
  constructor(canvas, tip, onChoose) {
    Object.assign(this, { canvas, rows: [], dots: [] });
    const greatest = (name) => 1.5 * rows.reduce((most, row) => (row.model === null ? most : Math.max(most, row[name])), 4);
    this.greatest = { model: greatest("model"), value: greatest("value") };
    canvas.onmousemove = (event) => {
      const dot = this.dotAt(event);
      tip.hidden = !dot;
      canvas.style.cursor = dot ? "pointer" : "";
      if (!dot) return;
      const [row] = dot.rows;
      const more = dot.rows.length > 1 ? ` and ${grouped(dot.rows.length - 1)} more` : "";
      tip.textContent = `${row.record.opcode}${more}\nmeasured ${measured(row)}, model ${decimals(row.model)}`;
      Object.assign(tip.style, { left: `${dot.x + 10}px`, top: `${dot.y + 10}px` });
    };
    canvas.onmouseleave = () => (tip.hidden = true);
    canvas.onclick = (event) => this.dotAt(event) && onChoose(this.dotAt(event).rows);
    window.addEventListener("resize", () => this.show(this.rows));
  }

  dotAt(event) {
    const distance = (dot) => Math.hypot(dot.x - event.offsetX, dot.y - event.offsetY);
    const near = this.dots.filter((dot) => distance(dot) < 8);
    return near.sort((a, b) => distance(a) - distance(b))[0];
  }

  show(shown) {
    const { canvas } = this;
    const [width, height] = [canvas.clientWidth, canvas.clientHeight];
    Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    const share = (value, most) => Math.log((1.3 * Math.max(value, LEAST)) / LEAST) / Math.log((1.3 * most) / LEAST);
    const x = (value) => MARGIN.left + share(value, this.greatest.model) * (width - MARGIN.left - MARGIN.right);
    const y = (value) => height - MARGIN.bottom - share(value, this.greatest.value) * (height - MARGIN.top - MARGIN.bottom);
    const style = getComputedStyle(canvas);
    const colour = (name) => style.getPropertyValue(`--${name}`);
    this.drawAxes(pen, x, y, colour, width, height);

    const dots = new Map();
    for (const row of shown) {
      const layer = LAYERS.indexOf(isAlarm(row) ? "new" : row.verdict);
      if (layer < 0 || row.model === null) continue;
      const [left, top] = [x(row.model), y(row.value)];
      const cell = (Math.round(left / CELL) * 4096 + Math.round(top / CELL)) * LAYERS.length + layer;
      if (!dots.has(cell)) dots.set(cell, { x: left, y: top, layer, rows: [] });
      dots.get(cell).rows.push(row);
    }
    this.rows = shown;
    this.dots = [...dots.values()].sort((a, b) => a.layer - b.layer);
    pen.globalAlpha = 0.6;
    for (const dot of this.dots) {
      pen.fillStyle = colour(LAYERS[dot.layer]);
      pen.beginPath();
      pen.arc(dot.x, dot.y, (shown.length < 500 || LAYERS[dot.layer] === "new" ? 3.5 : 1.6) + 1.2 * Math.log10(dot.rows.length), 0, 2 * Math.PI);
      pen.fill();
    }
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
