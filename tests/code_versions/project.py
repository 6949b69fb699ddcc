"""A researcher's project in git."""

import os
import subprocess

FILES = {
    "train.py": "import model\nprint(model.NAME, open('data/set.csv').read())\n",
    "model.py": "NAME = 'first'\n",
    "README.md": "Trains.\n",
    ".gitignore": "data/\nscratch/\n",
}


class Project:
    def __init__(self, folder):
        self.folder = folder
        self.write(FILES | {"data/set.csv": "rows"})
        self.git("init", "--initial-branch=main")
        self.commit()

    def write(self, files):
        for path, text in files.items():
            (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / path).write_text(text)

    def edit(self, name):
        self.write({"model.py": f"NAME = {name!r}\n"})

    def commit(self):
        self.git("add", "--all")
        self.git("-c", "user.name=A", "-c", "user.email=a@example.org", "commit", "--message=Work")
        self.head = self.git("rev-parse", "HEAD").strip()

    def git(self, *arguments, input=None):
        variables = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
        options = {"cwd": self.folder, "env": variables, "input": input, "text": True}
        return subprocess.check_output(["git", *arguments], **options)
