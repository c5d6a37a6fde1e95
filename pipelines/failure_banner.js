// Above a failed run's page, the reason that Arcuate left in the run's tag.
const QUERY = "query ($id: ID!) { runOrError(runId: $id) { ... on Run { status tags { key value } } } }";
const POLL_MS = 1000;
const banner = Object.assign(document.createElement("div"), { id: "arcuate-failure", role: "alert", hidden: true });
banner.style.cssText = "position: fixed; inset: 0 0 auto; padding: 10px 24px; background: #a82c24; color: #fff";
document.body.append(banner);
let settledRunId; // of a run that has ended, and so need not be asked about again

async function reasonFor(id) {
  const body = JSON.stringify({ query: QUERY, variables: { id } });
  const reply = await fetch("/graphql", { method: "POST", headers: { "Content-Type": "application/json" }, body });
  const { status, tags } = (await reply.json()).data.runOrError;
  if (["SUCCESS", "FAILURE", "CANCELED", undefined].includes(status)) settledRunId = id;
  return status === "FAILURE" && tags.find(({ key }) => key === "FAILURE_TAG")?.value;
}

async function update() {
  try {
    const id = location.pathname.match(/^\/runs\/([0-9a-f-]{36})/)?.[1];
    if (!id || id !== settledRunId) {
      settledRunId = undefined;
      const reason = id && (await reasonFor(id));
      banner.textContent = reason ? `This run failed. ${reason}` : "";
      banner.hidden = !reason;
    }
    const room = banner.offsetHeight;
    document.getElementById("root").style.cssText = room ? `margin-top: ${room}px; height: calc(100dvh - ${room}px)` : "";
  } finally {
    setTimeout(update, POLL_MS);
  }
}

update();
