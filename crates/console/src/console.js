// Starts whatever the page has use for.

import { startEditor } from "./editor.js";
import { follow } from "./live.js";

if (document.getElementById("editor")) {
  startEditor();
} else {
  follow(() => location.href);
}
