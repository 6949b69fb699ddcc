// An amount can be typed in three ways. The server works out all three, and this fills in the other two.

const form = document.getElementById("ask");
const fields = [...form.querySelectorAll("[data-amounts] input")];

for (const field of fields) {
  field.addEventListener("input", () => {
    form.elements.unit.value = field.name;
    // Otherwise what was worked out earlier would stand in for the amount that was just deleted.
    if (field.value === "") for (const other of fields) if (other !== field) other.value = "";
  });
}

document.addEventListener("htmx:afterSwap", ({ target }) => {
  const workedOut = target.querySelector("[data-worked-out]")?.dataset;
  if (!workedOut) return;
  form.elements.unit.value ||= workedOut.from;
  if (form.elements.unit.value !== workedOut.from) return; // the reader has since typed in another field
  for (const field of fields.filter((each) => each.name !== workedOut.from)) {
    const value = workedOut[field.name];
    const wasFocused = field === document.activeElement;
    field.value = value === "" ? "" : Number(Number(value).toFixed(2));
    if (wasFocused) field.select(); // so that typing replaces it, as in the empty field that was there
  }
});
