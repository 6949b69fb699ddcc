from base64 import b64encode

from gpuportal.lab_file.changes import Change, Difference, Kind, Section


def confirmation_of(username):
    """What the page sends to confirm a spreadsheet that adds one person."""
    shown = Difference([Change(Section.PEOPLE, Kind.ADD, username, "", print)])
    content = b64encode(f"username\n{username}".encode()).decode()
    return {"name": "people.csv", "content": content, "fingerprint": shown.fingerprint}
