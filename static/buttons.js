// Buttons that ask before they act, and buttons that copy.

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
