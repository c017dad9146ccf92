"""The harness, and what it sets up: cases, certificates, links and captures."""
