from docs.generator import FILES, PROJECT, headlines

for name, text in FILES.items():
    (PROJECT / name).write_text(text(), encoding="utf-8")
headlines.chart().save(PROJECT / "docs/handshakes.png")
