import subprocess

from harness.tasks.formats.demo import load_demo


def test_each_task_is_a_commit_of_the_bundled_history(tmp_path):
    def git(*arguments, text=None):
        return subprocess.run(["git", *arguments], cwd=tmp_path, input=text, capture_output=True, text=True, check=True)

    tasks = load_demo().tasks
    git("clone", tasks[0].recipe.source, ".")
    fixes = git("rev-list", "--reverse", f"{tasks[0].base_commit}..HEAD").stdout.split()
    assert len(tasks) == 8
    for task, fix in zip(tasks, fixes, strict=True):
        git("read-tree", task.base_commit)
        git("apply", "--cached", text=task.patch + task.test_patch)
        assert git("write-tree").stdout == git("rev-parse", f"{fix}^{{tree}}").stdout
    assert sum("new file mode" in task.test_patch for task in tasks) == 3
