// Buttons that ask before they act, that act once, and that copy.

// Back may fetch a page again and put back what was typed. Its forms must then have the keys that they had.
const keys = [...document.querySelectorAll("[name=form_key]")];
if (performance.getEntriesByType("navigation")[0]?.type === "back_forward") {
  keys.forEach((key, place) => (key.value = history.state?.formKeys?.[place] ?? key.value));
}
history.replaceState({ ...history.state, formKeys: keys.map((key) => key.value) }, "");

// A password renews the session. A second click would drop that answer, and with it the sign-in.
document.addEventListener("submit", (event) => {
  const form = event.target;
  if (!form.querySelector("[type=password]")) return;
  if (event.timeStamp - form.dataset.sentAt < 2000) event.preventDefault();
  else form.dataset.sentAt = event.timeStamp;
});

document.addEventListener("submit", (event) => {
  const question = event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

document.addEventListener("click", async ({ target }) => {
  if (!target.matches("[data-copy]")) return;
  const text = target.previousElementSibling;
  // A page that came over plain HTTP has no clipboard, but the selection can still be copied by hand.
  getSelection().selectAllChildren(text);
  if (!navigator.clipboard) return;
  await navigator.clipboard.writeText(text.textContent);
  getSelection().removeAllRanges();
  target.textContent = "Copied";
});
