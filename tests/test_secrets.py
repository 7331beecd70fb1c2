import base64

from bot.core.secrets import Secrets

TOKEN = "ghs_made/up+token0123"


def test_a_secret_is_removed_in_each_form_that_tools_print():
    header = base64.b64encode(f"x-access-token:{TOKEN}".encode()).decode().rstrip("=")
    text = f"{TOKEN} basic {header} ghs_made%2Fup%2Btoken0123"
    assert Secrets([TOKEN + "\n"]).redact(text) == "*** basic *** ***"


def test_the_environment_names_its_secrets():
    secrets = Secrets.from_environment({"NPM_TOKEN": TOKEN, "OPENAI_API_KEY": "ollama", "HOME": "/home/somebody"})
    assert secrets.redact(f"{TOKEN} ollama /home/somebody") == "*** ollama /home/somebody"
    assert secrets.occur_in(f"+key = '{TOKEN}'".encode())
    assert not secrets.occur_in(b"+key = None")


def test_json_is_redacted_at_any_depth():
    assert Secrets([TOKEN]).redact_json({TOKEN: [(1, f"a {TOKEN}")]}) == {"***": [[1, "a ***"]]}


def test_a_test_databases_stock_password_is_an_ordinary_word():
    secrets = Secrets.from_environment({"POSTGRES_PASSWORD": "postgres", "GITHUB_TOKEN": "topsecret"})
    assert secrets.redact("django.contrib.postgres topsecret") == "django.contrib.postgres ***"
