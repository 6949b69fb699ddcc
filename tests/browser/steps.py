"""What a person does in a page."""


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()
    # A click returns while the next page is still loading, and Chromium cannot go back from there.
    page.wait_for_load_state()


def follow(page, name):
    page.get_by_role("link", name=name).first.click()
    page.wait_for_load_state()


def sign_in_as(page, role):
    """In the demo."""
    page.goto("/sign-in/")
    page.get_by_role("button", name=role).click()
    page.wait_for_load_state()
    return page
