"""The web console, in a browser."""

import csv
import itertools
import re
from random import Random

import pyarrow as pa
import pytest
from deltalake import write_deltalake
from selenium.webdriver import ActionChains
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.select import Select

from harness.checks.duck import read_back
from harness.checks.opened_files import watch_opens
from harness.clients.browser import console_at
from harness.clients.held_statement import leased
from harness.network.web import fetch
from harness.servers.launch import deploy
from harness.servers.probes import flag
from harness.tables.delta_rs import lay_out, live_files
from harness.tables.log import version
from harness.waiting import eventually

DAYS = 60
HOLIDAYS = [4, 5, 23, 41, 42, 43]
JOIN = """SELECT d.name, sum(s.amount) AS revenue
FROM sales s JOIN days d ON s.day = d.day
WHERE d.is_holiday
GROUP BY d.name ORDER BY d.name"""
ENDLESS = "SELECT sum(id % 7) FROM range(1000000000000)"
OTHER_SCHEMA = "CREATE SCHEMA IF NOT EXISTS apart; USE apart"
MARKUP = "<script>document.title = 'run'</script>"
FORM = {"content-type": "application/x-www-form-urlencoded"}
SERIALS = itertools.count()


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    lake = tmp_path_factory.mktemp("lake")
    for day in range(DAYS):
        sales = {"day": [day] * 500, "item": range(500), "amount": [day] * 500}
        write_deltalake(lake / "sales", pa.table(sales), mode="append")
    days = [{"day": day, "name": f"day {day:02}", "is_holiday": day in HOLIDAYS} for day in range(DAYS)]
    write_deltalake(lake / "days", pa.Table.from_pylist(days))
    return lake


@pytest.fixture(scope="module")
def address(binary, lake):
    with deploy(binary, lake, workers=1, probes=True) as weir:
        yield flag(weir, "coordinator", "--http")
        assert not weir.deaths()


@pytest.fixture(scope="module")
def browser(address, tmp_path_factory):
    with console_at(address, tmp_path_factory.mktemp("downloads")) as console:
        yield console


@pytest.fixture
def console(browser):
    browser.start_anew()
    yield browser
    assert not [it for it in browser.browser.get_log("browser") if it["source"] != "network"]


@pytest.fixture
def table(lake):
    """A table of its own, with one row."""
    return lay_out(lake / f"log{next(SERIALS)}", [{"k": [0]}])


def test_from_a_query_to_its_plan_and_its_table(console):
    console.run(JOIN)
    assert console.texts("#result th") == ["name", "revenue"]
    assert console.texts("#result td") == [it for day in HOLIDAYS for it in [f"day {day:02}", str(500 * day)]]
    assert console.texts("#gutter") == ["1\n2\n3\n4\n"]
    console.labelled("sales").click()
    assert console.wait_for("aside .column") == ["day", "item", "amount"]
    console.picture("result")

    console.follow("Plan and files")
    assert console.texts("section h2")[0] == f"sales: {len(HOLIDAYS)} of {DAYS} files read"
    assert f"{DAYS - len(HOLIDAYS)} by join filters" in console.texts("section")[0]
    assert len(console.texts("section .chart rect[fill='#0B6BA8']")) == len(HOLIDAYS)
    assert "HashJoinExec" in console.texts(".plan")[0]
    console.picture("statement")

    console.follow("sales")
    assert console.texts(".status")[0].startswith(f"{DAYS} files")
    assert "OPTIMIZE" in console.texts("section pre")[0]
    assert len(console.texts(".chart svg")) == 2
    assert console.texts("#history td:first-child")[:2] == ["59", "58"]
    console.picture("table")
    Select(console.find("select")).select_by_visible_text("item")
    console.follow("Show")
    assert console.texts("option:checked") == ["item"]


def test_a_double_click_runs_once(console, table):
    console.type(f"INSERT INTO {table.name} SELECT k + 1 FROM {table.name}")
    ActionChains(console.browser).click(console.find("#run")).pause(0.3).click().perform()
    assert console.wait_until_idle() == ["committed"]
    assert read_back(table) == {(0,): 1, (1,): 1}


def test_a_form_that_is_sent_twice_runs_once(address, table):
    form = f"sql=INSERT INTO {table.name} VALUES (1)&run={'a' * 32}"
    [page] = {fetch(address, "/", FORM, form).headers["location"] for _ in range(2)}
    eventually(lambda: "committed" in fetch(address, page).text, "the run to end")
    assert version(table) == 1


def test_a_reload_just_after_run_shows_that_run(console, table):
    sql = f"INSERT INTO {table.name} SELECT k + 1 FROM {table.name}"
    console.type(sql)
    with leased(*live_files(table)):
        console.script("document.getElementById('run').click(); location.reload()")
        console.wait_for("#steps .running")
        console.open("/")
        assert console.texts("#steps .state") == ["running"] and console.text() == sql
    assert console.wait_until_idle() == ["committed"]
    assert read_back(table) == {(0,): 1, (1,): 1}


@pytest.mark.parametrize(
    ("typo", "first", "second"),
    [
        ("SELEKT 3", ["not run", "not run", "failed"], ["committed"] * 3),
        ("SELECT\n  three", ["committed", "committed", "failed"], ["committed before"] * 2 + ["committed"]),
    ],
)
def test_a_corrected_script_writes_each_row_once(console, table, typo, first, second):
    start = "".join(f"INSERT INTO {table.name} {it}" for it in ["SELECT 1;\n", "SELECT 2;\n", ""])
    assert console.run(start + typo) == first
    assert console.texts("#gutter mark") == [f"{3 + typo.count(chr(10))}\n"]
    console.picture("script")
    assert console.run(start + "SELECT 3") == second
    console.picture("resumed")
    assert read_back(table) == {(k,): 1 for k in range(4)}


def test_a_script_that_was_changed_before_its_failure_asks(console, table):
    insert = f"INSERT INTO {table.name} VALUES"
    console.run(f"{insert} (1); {insert} (2); SELECT nothing")
    console.run(f"{insert} (3); {insert} (2)")
    assert "Nothing has run" in console.texts(".reason")[0]
    console.labelled("Leave that out").click()
    assert console.wait_until_idle() == ["committed", "committed before"]
    console.labelled("Run all of it again").click()
    assert console.wait_until_idle() == ["committed"] * 2
    assert read_back(table) == {(0,): 1, (1,): 1, (2,): 2, (3,): 2}


def test_a_script_that_starts_over_has_the_session_that_it_began_with(console, lake, table):
    script = f"""CREATE TEMP VIEW one AS SELECT 1; INSERT INTO {table.name} SELECT * FROM one;
        CREATE SCHEMA IF NOT EXISTS apart; USE apart; SELECT """
    console.run(f"{script} nothing")
    console.run(f"{script} 1")
    console.labelled("Run all of it again").click()
    assert "failed" not in console.wait_until_idle()
    assert read_back(table) == {(0,): 1, (1,): 2}


def test_another_tab_neither_redirects_nor_hides_a_running_script(console, table):
    browser, first = console.browser, console.browser.current_window_handle
    console.type(f"SELECT k + 1 FROM {table.name}; INSERT INTO {table.name} VALUES (1)")
    with leased(*live_files(table)) as is_wanted:
        console.find("#run").click()
        eventually(is_wanted, "the query")
        browser.switch_to.new_window()
        console.open("/")
        console.script(
            "return fetch('/', {method: 'POST', body: new URLSearchParams({sql: arguments[0]})})",
            OTHER_SCHEMA,
        )
        browser.close()
        browser.switch_to.window(first)
        console.open("/")
        console.wait_for("#steps .running")
    assert console.wait_until_idle() == ["finished", "committed"]
    assert read_back(table) == {(0,): 1, (1,): 1}


@pytest.mark.parametrize("page", ["editor", "statements"])
def test_cancel_stops_a_script_of_short_inserts(console, lake, table, page):
    gate = lay_out(lake / f"{table.name}_gate", [{"k": [5, 6]}])
    inserts = [f"INSERT INTO {table.name} VALUES (1)"] * 60
    inserts[3] = f"INSERT INTO {table.name} SELECT k FROM {gate.name}"
    console.type(";\n".join(inserts))
    with leased(*live_files(gate)) as is_wanted:
        console.find("#run").click()
        eventually(is_wanted, "the fourth insert")
        if page == "statements":
            console.open("/statements")
        console.script("document.querySelector('button.cancel').click()")
        console.wait_for("table .state.cancelled")
    console.open("/")
    assert console.wait_until_idle() == ["committed"] * 3 + ["cancelled"] + ["not run"] * 56
    console.picture("cancelled")
    assert version(table) == 3


def test_typing_goes_on_while_a_statement_runs_and_the_keyboard_cancels_it(console):
    console.find("textarea").send_keys(ENDLESS, Keys.CONTROL, Keys.ENTER)
    console.wait_for("#steps .running")
    ActionChains(console.browser).send_keys(" -- so").pause(1).send_keys(" slow", Keys.TAB, Keys.TAB).pause(
        1
    ).perform()
    console.picture("running")
    assert console.browser.switch_to.active_element.text == "Cancel"
    ActionChains(console.browser).send_keys(Keys.ENTER).perform()
    assert console.wait_until_idle() == ["cancelled"]
    assert console.text() == f"{ENDLESS} -- so slow"


def test_the_text_stays_while_a_column_is_looked_up(console):
    console.run("SELECT 1")
    console.type("SELECT day, ")
    for label in ["Tables", "sales", "SQL"]:
        console.follow(label)
    assert console.text() == "SELECT day, "
    console.find("textarea").send_keys(Keys.END)
    console.labelled("sales").click()
    console.labelled("amount").click()
    assert console.text() == "SELECT day, amount"


def test_a_download_has_all_rows_and_no_formula(console):
    texts = ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " =1", 'é, "q"\nb', ""]
    listed = ", ".join(f"'{it}'" for it in texts)
    console.run(
        f"SELECT -id AS n, array({listed})[id % 8] AS `=name`, NULL AS z FROM range(88679) ORDER BY id"
    )
    assert "88,679 rows, of which the first 1,000" in console.texts("#output")[0]
    console.labelled("Download CSV").click()
    file = console.downloads / "rows.csv"
    eventually(lambda: file.exists() and not list(console.downloads.glob("*.crdownload")), "the download")
    safe = [f"'{it}" for it in texts[:6]] + texts[6:]
    with file.open(newline="", encoding="utf-8-sig") as lines:
        assert list(csv.reader(lines)) == [
            ["n", "'=name", "z"],
            *([str(-n), safe[n % 8], ""] for n in range(88679)),
        ]


def test_a_wide_result_is_a_grid_with_its_header_and_scrollbars_in_view(console):
    console.run(f"SELECT {', '.join(f'id * {n} AS column_{n}' for n in range(51))} FROM range(5000)")
    seen = console.script("""
        const grid = document.querySelector('.grid');
        grid.scrollTo(1e6, 1e6);
        const [box, last] = [grid, grid.querySelector('th:last-child')].map(it => it.getBoundingClientRect());
        return {
          has_scrolled: grid.scrollLeft > 2000 && grid.scrollTop > 2000,
          is_in_view: box.bottom <= innerHeight && box.right <= innerWidth && box.height > 250,
          has_header: Math.abs(last.top - box.top) < 2 && last.right <= box.right,
          has_one_scrollbar: document.documentElement.scrollHeight <= innerHeight,
        }""")
    console.picture("grid")
    assert all(seen.values()), seen


def test_advice_stays_until_it_is_true(console, lake):
    random = Random(0)
    files = [
        {
            "item": random.choices(range(2000), k=4000),
            "note": [random.randbytes(32).hex() for _ in range(4000)],
        }
        for _ in range(9)
    ]
    table = lay_out(lake / "scattered", files)
    lay_out(lake / "wanted", [{"item": range(2000)}])
    join = """SET weir.deltaTableFilesThreshold = 1;
        SELECT max(note) FROM scattered JOIN wanted USING (item) WHERE wanted.item % {} = 700"""

    def advice():
        console.open("/tables/default/scattered")
        return console.texts("section h3")

    def follow_it():
        assert advice() == ["The table is not clustered by a join key"]
        console.follow("Open in the editor")
        assert console.text().endswith("OPTIMIZE default.scattered FULL")
        console.find("#run").click()

    console.run(join.format(1000))
    console.run(join.format("3 + 700"))
    console.run("UPDATE scattered SET note = upper(note)")
    with leased(min(live_files(table))) as is_wanted:
        follow_it()
        eventually(is_wanted, "the OPTIMIZE")
        console.find("#cancel").click()
        assert console.wait_until_idle() == ["committed", "committed", "cancelled"]
    follow_it()
    assert console.wait_until_idle()[-1] == "committed"
    assert advice() == [] and "good shape" not in console.texts("main")[0]

    console.open("/")
    with watch_opens([table]) as opened:
        console.run(join.format(1000))
    assert len(set(opened)) * 2 < len(live_files(table))
    assert advice() == [] and "good shape" in console.texts("main")[0]


@pytest.mark.parametrize(
    ("sql", "reasons"),
    [
        ("SELECT * FROM {} LIMIT 2", ["not needed for the LIMIT"]),
        ("SELECT count(*) FROM {}", ["counted from the log"]),
        ("SELECT max(k) FROM {} WHERE k < 25", ["by the WHERE clause"]),
        ("OPTIMIZE {}", []),
        ("UPDATE {} SET k = 1", ["not needed for the result"]),
        ("DELETE FROM {} WHERE k < 15", ["by the WHERE clause", "that the statement had no need to open"]),
    ],
)
def test_the_counts_of_files_add_up_and_have_true_reasons(console, table, sql, reasons):
    lay_out(table, [{"k": range(start, start + 10)} for start in range(0, 110, 10)])
    before = set(live_files(table))
    with watch_opens([table]) as opened:
        console.run(sql.format(table.name))
    read = len(before & set(opened))
    console.follow("Plan and files")
    assert console.texts("section h2") == [f"{table.name}: {read} of 12 files read"]
    assert re.search(rf"\b{read} files read .*, {12 - read} skipped", console.texts(".status")[0])
    skipped = re.findall(r"(\d+) ([^,.]+)", console.texts("section li")[0])
    assert [reason for _, reason in skipped] == reasons
    assert sum(int(count) for count, _ in skipped) == 12 - read


def test_a_session_lasts_from_run_to_run_and_its_loss_stops_the_next(console):
    console.run(
        "CREATE SCHEMA shop; USE shop; SET TIME ZONE 'Asia/Tokyo'; CREATE TEMP VIEW v AS SELECT 7 AS n"
    )
    console.open("/")
    console.run("SELECT n, current_schema(), current_timezone() FROM v")
    assert console.texts("#result td") == ["7", "shop", "Asia/Tokyo"]
    console.browser.delete_all_cookies()
    assert console.run("DELETE FROM days") == []
    assert "Nothing has run" in console.texts(".reason")[0]
    assert console.texts("#session code") == ["default"]


def test_a_view_has_a_page_and_a_statement_opens_in_the_editor(console):
    sql = "CREATE VIEW holidays COMMENT 'Days off' AS SELECT name FROM days WHERE is_holiday"
    console.run(sql)
    console.type("a draft")
    console.follow("Plan and files")
    console.follow("Open in the editor")
    assert console.text() == sql
    console.browser.refresh()
    console.labelled("Bring back the earlier text").click()
    assert console.text() == "a draft"
    console.follow("Tables")
    console.follow("holidays")
    assert "Days off" in console.texts("main")[0] and sql.endswith(console.texts("pre")[0])
    assert console.texts("#columns td")[:2] == ["name", "string"]


def test_names_sql_values_and_errors_stay_text(console, lake):
    def shows(text):
        assert text in console.texts("main")[0]
        assert not console.texts("body script, i")

    lay_out(lake / "<i>odd", [{"<script>": [value]} for value in [MARKUP, f"</svg>{MARKUP}"]])
    console.run("SELECT `<script>` FROM `<i>odd` WHERE '</textarea><i>' <> ''")
    assert console.texts("#result th") == ["<script>"]
    console.browser.refresh()
    console.labelled("<i>odd").click()
    assert console.wait_for("aside .column") == ["<script>"]
    shows(MARKUP)
    console.follow("Plan and files")
    shows("</textarea><i>")
    console.follow("Statements")
    shows("SELECT `<script>`")
    console.follow("Tables")
    console.follow("<i>odd")
    shows("</svg><script>")
    console.open("/")
    console.run("SELECT * FROM `<i>missing`")
    shows("<i>missing was not found")


def test_the_workers_are_listed(console):
    console.follow("Workers")
    [worker] = console.texts("td:first-child")
    assert "127.0.0.1" in worker


def test_another_site_cannot_use_the_console(address):
    def post(headers):
        return fetch(address, "/", FORM | headers, "sql=RESET")

    assert post({"origin": f"http://{address}"}).status == 303
    assert post({"origin": "http://other.invalid"}).status == 403
    assert post({"sec-fetch-site": "cross-site"}).status == 403
    assert fetch(address, "/tables", {"host": "localhost"}).status == 200
    assert fetch(address, "/tables", {"host": "other.invalid"}).status == 403
