// Asks the server for the page again and again, and draws its data. A graph that is zoomed in holds still.

const REFRESH_MS = 5000;
const live = Object.assign(document.createElement("input"), { id: "live", type: "checkbox", checked: true });
const liveLabel = document.createElement("label"), liveState = document.createElement("span");
liveLabel.append(live, " Live");
element("reset").after(liveLabel, liveState);

async function refresh() {
  const wanted = () => live.checked && !document.hidden && zoomed === root;
  try {
    if (!wanted()) return;
    // A relative address would take along a password in the page's own, which fetch refuses.
    const response = await fetch(location.origin + location.pathname);
    if (!response.ok) throw new Error(response.statusText);
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    liveState.textContent = "";
    if (!wanted()) return;
    const scrolled = () => element("inverted").checked ? viewport.scrollTop : viewport.scrollTop - viewport.scrollHeight;
    const before = scrolled();
    Object.assign(data, JSON.parse(page.getElementById("data").textContent));
    show();
    viewport.scrollTop += before - scrolled();
  } catch {
    liveState.textContent = "sonde does not answer";
  } finally {
    setTimeout(refresh, REFRESH_MS);
  }
}
setTimeout(refresh, REFRESH_MS);
