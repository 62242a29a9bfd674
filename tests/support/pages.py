"""Read a page that is open in the browser."""

NARROW = {"width": 360, "height": 700}
MARKUP = "<img src=x onerror=alert(1)>$^_${{7*7}}<!--<script>"


def table_rows(page, selector):
    read = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent.trim()))"
    return page.locator(f"{selector} tbody tr").filter(visible=True).evaluate_all(read)


def cut_off_tables(page):
    """The text of each table of numbers that reaches past its box. The grid's cells scroll, and are no such table."""
    read = "boxes => boxes.filter(box => box.scrollWidth > box.clientWidth).map(box => box.innerText)"
    return page.locator(".scroll:not(:has(.heatmap))").evaluate_all(read)


def fits_its_window(page):
    boxes = "[document.documentElement, ...document.querySelectorAll('dialog[open]')]"
    return page.evaluate(f"{boxes}.every(box => box.scrollWidth <= box.clientWidth && box.clientWidth <= innerWidth)")
