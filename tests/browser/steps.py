"""What a person does in a page."""


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def follow(page, name):
    page.get_by_role("link", name=name).first.click()


def sign_in_as(page, role):
    """In the demo."""
    page.goto("/sign-in/")
    page.get_by_role("button", name=role).click()
    return page
