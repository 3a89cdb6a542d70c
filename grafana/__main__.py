from grafana.generated import FOLDER, generated_files

for path, text in generated_files().items():
    path.write_text(text, encoding="utf-8", newline="\n")
    print(path.relative_to(FOLDER.parent))
