"""Django's own admin site, with users in overlapping groups. Run it with a port."""

import sys

import django
from django.conf import settings
from django.core.management import call_command

APPS = ("admin", "auth", "contenttypes", "sessions", "messages")
settings.configure(
    SECRET_KEY="for a test",
    ALLOWED_HOSTS=["127.0.0.1"],
    ROOT_URLCONF=__name__,
    STATIC_URL="/static/",
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "django.sqlite"}},
    INSTALLED_APPS=[f"django.contrib.{name}" for name in APPS],
    PASSWORD_HASHERS=["django.contrib.auth.hashers.MD5PasswordHasher"],
    MIDDLEWARE=[
        "django.contrib.sessions.middleware.SessionMiddleware",
        "django.middleware.csrf.CsrfViewMiddleware",
        "django.contrib.auth.middleware.AuthenticationMiddleware",
        "django.contrib.messages.middleware.MessageMiddleware",
    ],
    TEMPLATES=[
        {
            "BACKEND": "django.template.backends.django.DjangoTemplates",
            "APP_DIRS": True,
            "OPTIONS": {
                "context_processors": [
                    "django.template.context_processors.request",
                    "django.contrib.auth.context_processors.auth",
                    "django.contrib.messages.context_processors.messages",
                ]
            },
        }
    ],
)
django.setup()

from django.contrib import admin  # noqa: E402  (these need the settings)
from django.contrib.auth.admin import UserAdmin  # noqa: E402
from django.contrib.auth.models import Group, User  # noqa: E402
from django.urls import path  # noqa: E402

UserAdmin.list_per_page = 15
urlpatterns = [path("admin/", admin.site.urls)]

call_command("migrate", verbosity=0)
User.objects.create_superuser("admin", password="right")
users = User.objects.bulk_create(
    User(username=f"user{n}", email=f"user{n}@example.com") for n in range(60)
)
for step in (1, 2, 3):
    Group.objects.create(name=f"every {step}").user_set.set(users[::step])
call_command("runserver", f"127.0.0.1:{sys.argv[1]}", use_reloader=False)
