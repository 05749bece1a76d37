"""The web console in Debian's Chromium. With `SCREENSHOTS=FOLDER`, pictures are left there."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.remote.webelement import WebElement

from harness.waiting import eventually

CHROMIUM_FLAGS = [
    "--headless",
    "--window-size=1100,900",
    # Chromium's own sandbox does not start as root, or in most containers.
    "--no-sandbox",
    "--disable-dev-shm-usage",
    "--disable-gpu",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


class Console:
    def __init__(self, browser: webdriver.Chrome, address: str, downloads: Path) -> None:
        self.browser, self.address, self.downloads = browser, address, downloads

    def open(self, path: str) -> None:
        self.browser.get(f"http://{self.address}{path}")

    def start_anew(self) -> None:
        """Become a browser that has not been here before."""
        self.open("/workers")
        self.browser.delete_all_cookies()
        self.script("sessionStorage.clear()")
        self.open("/")

    def script(self, text: str, *arguments: object) -> Any:
        return self.browser.execute_script(text, *arguments)

    def find(self, selector: str) -> WebElement:
        return self.browser.find_element(By.CSS_SELECTOR, selector)

    def labelled(self, label: str) -> WebElement:
        path = f"//*[self::a or self::button or self::summary][.='{label}']"
        return eventually(lambda: self.browser.find_elements(By.XPATH, path), label)[0]

    def texts(self, selector: str) -> list[str]:
        """Read in one step, since a live page replaces its parts."""
        return list(
            self.script(
                "return Array.from(document.querySelectorAll(arguments[0]), it => it.innerText)", selector
            )
        )

    def wait_for(self, selector: str) -> list[str]:
        return eventually(lambda: self.texts(selector), selector)

    def follow(self, label: str) -> None:
        """Click a link or a button, and wait for the next page."""
        self.script("window.isOld = true")
        self.labelled(label).click()
        is_new = "return !window.isOld && document.readyState == 'complete'"
        eventually(lambda: self.script(is_new), f"the page behind {label}")

    def text(self) -> str:
        return str(self.find("textarea").get_property("value"))

    def type(self, sql: str) -> None:
        """Put `sql` in place of the editor's text, as pasting does."""
        self.find("textarea").send_keys(Keys.CONTROL, "a")
        self.browser.execute_cdp_cmd("Input.insertText", {"text": sql})

    def wait_until_idle(self) -> list[str]:
        """Returns the outcome of each statement."""
        self.wait_for("#output:not([data-live]) > *")
        return self.texts("#steps .state")

    def run(self, sql: str) -> list[str]:
        self.type(sql)
        self.find("#run").click()
        return self.wait_until_idle()

    def picture(self, name: str) -> None:
        if folder := os.environ.get("SCREENSHOTS"):
            self.browser.save_screenshot(Path(folder) / f"{name}.png")


@contextmanager
def console_at(address: str, downloads: Path) -> Iterator[Console]:
    options = webdriver.ChromeOptions()
    options.binary_location, driver = shutil.which("chromium") or "", shutil.which("chromedriver")
    assert options.binary_location and driver, "install chromium and chromium-driver"
    for flag in CHROMIUM_FLAGS:
        options.add_argument(flag)
    options.add_experimental_option("prefs", {"download.default_directory": str(downloads)})
    with pytest.MonkeyPatch.context() as patch:
        # Selenium must neither fetch a driver nor report its use.
        patch.setenv("SE_OFFLINE", "true")
        patch.setenv("SE_AVOID_STATS", "true")
        patch.setenv("no_proxy", "localhost,127.0.0.1")
        with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
            yield Console(browser, address, downloads)
