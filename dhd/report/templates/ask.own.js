// The page holds its images, and the browser its answers. Each has a key of its own, so that no tab erases another's.
const pictures = document.querySelectorAll("data"), unstored = new Map();

function stored(image) {
  try { return unstored.get(image) ?? JSON.parse(localStorage.getItem(`${own.key}-${image}`)); } catch { return null; }
}

const keeper = {
  end: `That was the last image. Save ${own.file}, and give it to dhd adapt --learn-from.`,
  picture: (image, small) => small ? pictures[image].dataset.small : pictures[image].value,

  load() {
    const all = own.cells.map((_, image) => [image, stored(image)]);
    return {next: all.find(([, answer]) => answer === null)?.[0] ?? null, answers: all.filter(([, answer]) => answer !== null)};
  },

  put(image, answer, was) {
    if ([was, null].includes(stored(image))) {
      try { localStorage.setItem(`${own.key}-${image}`, JSON.stringify(answer)); } catch { unstored.set(image, answer); }
    }
    return this.load();
  },

  standing() {
    const left = own.cells.length - this.load().answers.length;
    const step = unstored.size ? "This browser keeps no progress, so save before you leave." : `Save writes ${own.file}. You may stop early.`;
    return {headline: left ? `${left} to go` : "All are answered", tone: unstored.size ? "bad" : "neutral", step, done: !left};
  },

  finish() {
    const rows = own.cells.map((name, image) => {
      const answer = stored(image) ?? "", chosen = classes[answer];
      return [name, chosen?.cell ?? "", chosen ? "" : answer].map(cell => `"${cell.replaceAll('"', '""')}"`).join(",");
    });
    const table = new Blob([["image,label,note", ...rows, ""].join("\r\n")], {type: "text/csv"});
    Object.assign(document.createElement("a"), {href: URL.createObjectURL(table), download: own.file}).click();
  },
};
