from docs.generator import FILES, PROJECT

for name, text in FILES.items():
    (PROJECT / name).write_text(text(), encoding="utf-8")
