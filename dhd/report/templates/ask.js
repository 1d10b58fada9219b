const KEYS = "1234567890abcdefghijklmnopqrstuvwxyz", NONE = "none of these", SKIPPED = "skipped";
const element = id => document.getElementById(id);
const shortcuts = new Map([["-", element("none")], [" ", element("skip")], ["backspace", element("undo")]]);

// For each image so far: a class's index, NONE or SKIPPED.
let answers = [], remembers = true;
try { answers = JSON.parse(localStorage.getItem(key)) ?? []; } catch { remembers = false; }

function change(next) {
  answers = next;
  try { localStorage.setItem(key, JSON.stringify(answers)); } catch { remembers = false; }
  show();
}

function show() {
  const done = answers.length >= images.length, last = answers.at(-1);
  element("place").textContent = done ? `All ${images.length} images seen` : `Image ${answers.length + 1} of ${images.length}`;
  document.querySelector("progress").value = answers.length / images.length;
  element("picture").hidden = done;
  element("end").hidden = !done;
  if (!done) element("picture").src = images[answers.length].picture;
  for (const button of document.querySelectorAll("nav button")) button.disabled = done;
  element("undo").disabled = !answers.length;
  element("note").textContent = (last === undefined ? "Press a class's key, or click it." : `Last answer: ${classes[last]?.shown ?? last}.`)
    + (remembers ? "" : " This browser keeps no progress, so save before you leave.");
}

function save() {
  const rows = images.map((image, index) => {
    const answer = answers[index] ?? "", chosen = classes[answer];
    return [image.cell, chosen?.cell ?? "", chosen ? "" : answer].map(cell => `"${cell.replaceAll('"', '""')}"`).join(",");
  });
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([["image,label,note", ...rows, ""].join("\r\n")], {type: "text/csv"}));
  link.download = "labels.csv";
  link.click();
}

// Classes such as 0 to 9 are their own keys, or else the key 1 would mean the class 0.
const names = classes.map(({shown}) => shown);
const keys = names.every(name => name.length === 1 && KEYS.includes(name)) ? names : KEYS;
classes.forEach(({shown}, index) => {
  const button = element("classes").appendChild(document.createElement("button"));
  if (index < keys.length) {
    button.appendChild(document.createElement("kbd")).textContent = keys[index];
    shortcuts.set(keys[index], button);
  }
  button.appendChild(document.createElement("bdi")).textContent = shown;
  button.onclick = () => change([...answers, index]);
});
element("none").onclick = () => change([...answers, NONE]);
element("skip").onclick = () => change([...answers, SKIPPED]);
element("undo").onclick = () => change(answers.slice(0, -1));
element("save").onclick = save;
document.onkeydown = event => {
  const button = shortcuts.get(event.key.toLowerCase());
  if (!button || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  // Space would also press the button that was clicked last, and a held key would label unseen images.
  document.activeElement.blur();
  if (!event.repeat) button.click();
};
show();
