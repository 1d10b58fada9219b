// A server chooses the images, and keeps the answers.
async function request(path, body) {
  const sent = body ? {method: "POST", headers: {"Content-Type": "application/json"}, body: JSON.stringify(body)} : {};
  const response = await fetch(path, {cache: "no-store", ...sent}).catch(() => null);
  if (response?.ok) return response.json();
  if (response?.status === 409) throw new Error((await response.json()).fault);
  throw new Error("dhd label does not answer. Earlier answers are saved: run it again, and open its new link.");
}

const keeper = {
  end: "No image is left to ask for. Finish to adapt the model.",
  picture: (image, small) => `images/${image}${small ? "?small" : ""}`,
  load: () => request("answers"),
  put: (image, answer, was) => request("answers", {image, answer, was}),
  standing: () => request("standing"),

  async finish(done, close) {
    if (!done && !confirm("More labels are needed. Finish all the same? You can go on later.")) return;
    close({headline: "Adapting the model", tone: "neutral", step: "This may take a few minutes. The terminal shows its progress."});
    close(await request("finish", {}).catch(error => ({headline: "Stopped", tone: "bad", step: error.message})));
  },
};
