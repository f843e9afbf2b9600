// How values are entered and shown. Text from the model goes in as text, never as markup.
export const amount = (value) =>
  value.toLocaleString("en", value && value < 1 ? { maximumSignificantDigits: 3 } : { minimumFractionDigits: 2, maximumFractionDigits: 2 });
export const percent = (share) => (share > 0.999 ? ">99.9%" : share < 0.001 ? "<0.1%" : `${(100 * share).toFixed(1)}%`);

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function shown(feature, value) {
  if (value === null) return "unavailable";
  const choice = feature?.choices?.find((own) => own.value === String(value));
  if (choice && choice.name !== choice.value) return choice.name;
  return [typeof value === "number" ? +value.toPrecision(10) : value, feature?.unit].filter((own) => own || own === 0).join(" ");
}

// Never type="number": browsers drop a comma or a letter from it in silence, and the wheel changes it.
// The server reads the text. A phone's decimal keypad has no minus sign.
const textBox = (feature) => element("input", { inputMode: feature.range?.[0] >= 0 ? "decimal" : "text", spellcheck: false });

const ANOTHER = "\0";
let count = 0;

export function field(feature, { value = null, required = false, note = "" }) {
  const id = `value-${count++}`;
  const named = (control) => Object.assign(control, { id, name: feature.name, required });
  const text = value === null ? "" : String(value);
  const listed = feature.choices?.some((own) => own.value === text);
  let control = textBox(feature);
  if (feature.choices && (listed || !text || (feature.categories && !feature.has_rare_values))) {
    const options = feature.choices.map((own) => new Option(own.name, own.value));
    if (feature.has_rare_values || (!feature.categories && options.length > 2)) {
      options.push(new Option(feature.categories ? "Another value" : "Another number", ANOTHER));
    }
    control = element("select", {}, new Option(required ? "Choose" : "", ""), ...options);
    control.addEventListener("change", () => {
      if (control.value !== ANOTHER) return;
      control.replaceWith(control = named(textBox(feature)));
      control.focus();
    });
  }
  named(control).value = text;
  const range = !feature.choices && feature.range && `seen in training: about ${feature.range.map((end) => +end.toPrecision(4)).join(" to ")}`;
  const about = element("small", { id: `${id}-about` }, [feature.description, note, range].filter(Boolean).join(" · "));
  control.setAttribute("aria-describedby", about.id);
  const label = element("label", { htmlFor: id }, feature.unit ? `${feature.name} (${feature.unit})` : feature.name);
  return element("div", { className: "field" }, label, about, control);
}

export const entries = (form) => [...form.querySelectorAll("[name]")].map((own) => [own.name, own.value.trim()]);
