// Is it working, and if not, why: the state that stays in view at the top.
"use strict";

const STALE_SECONDS = 30;
const REJECTED_IN_A_ROW = 10;
const NOT_READY = "The process is not ready: its log says why.";

function showState([state, title, notice = ""]) {
  document.body.dataset.state = state;
  document.title = `${title} · streamlin`;
  byId("notice").hidden = !notice;
  byId("span").disabled = state === "offline";
  fill("state", title);
  fill("notice", notice);
}

/** A look, a title, and a sentence if anything needs saying. */
function stateOf(data) {
  const ending = data.coverage?.ending;
  if (ending === "stopped") {
    return ["stopped", report ? "Report of a stopped replay" : "Stopped", "It was stopped before the end of its input."];
  }
  if (report) return ["done", `Report of ${moment(data.time)}`];
  if (ending) return ["done", "Finished", "It has read all of its input. These are the final figures."];
  if (data.compiling && !data.accepted) {
    return ["empty", "Compiling", "Compiling for this machine, on the first run only. It takes about half a minute."];
  }
  const [reason] = commonestFirst(data.rejected)[0] ?? [];
  if (reason && (!data.accepted || data.rejected_in_a_row >= REJECTED_IN_A_ROW)) {
    const which = data.accepted ? `The last ${whole(data.rejected_in_a_row)} records were all` : "Every record so far was";
    const example = data.rejections[reason]?.[0].detail;
    return ["failing", "Rejecting every record", `${which} rejected, most as ${reason}${example ? `: ${example}` : "."}`];
  }
  if (data.snapshot?.guard === "stopped") return ["failing", "Learning stopped by the guard"];
  const hasFault = data.notices[0]?.severity === "error";
  if (data.role === "serve" && data.ready) return hasFault ? ["failing", "Serving, with a fault"] : ["live", "Serving"];
  const outage = data.notices.find(({ kind }) => ["brokers", "models"].includes(kind));
  if (!data.ready && (outage || data.last_event_at != null)) return ["stale", "Not ready", outage?.text ?? NOT_READY];
  if (data.last_event_at == null) {
    const awaited = data.role === "serve" ? "a model" : "the first event";
    const restored = data.snapshot?.events ? " The figures are those of the restored state." : "";
    return ["empty", "No data yet", `${data.ready ? "Waiting" : "Starting, and waiting"} for ${awaited}.${restored}`];
  }
  const quiet = data.time - data.last_event_at;
  if (quiet > STALE_SECONDS) return ["stale", "Stream is stale", `No event has arrived for ${duration(quiet)}.`];
  return hasFault ? ["failing", "Live, with a fault"] : ["live", "Live"];
}

/** When no data came: `refusal` is the server's answer, if there was one, and `last` what it sent before. */
function stateWithout(refusal, last) {
  const kept = last ? ` The figures are those of ${moment(last.time)}.` : "";
  if (refusal?.status === 401) {
    const advice = "Reload the page, and give the value of STREAMLIN_TOKEN as the password.";
    return ["offline", "Token refused", `streamlin is running, but it has another token now. ${advice}${kept}`];
  }
  if (refusal) return ["offline", "Refused", `The server answers ${refusal.status}: ${refusal.error}.${kept}`];
  if (last?.coverage?.ending) return stateOf(last);
  const ended = last?.coverage ? " If it has ended, its terminal says how." : "";
  return ["offline", "Not connected", `streamlin does not answer.${ended}${kept}`];
}
