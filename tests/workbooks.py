from io import BytesIO

import openpyxl


def workbook(*sheets):
    """The content of an .xlsx file, from each sheet's rows."""
    book = openpyxl.Workbook()
    for number, rows in enumerate(sheets):
        sheet = book.create_sheet() if number else book.active
        for row in rows:
            sheet.append(row)
    book.save(saved := BytesIO())
    return saved.getvalue()
