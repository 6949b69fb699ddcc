"""The manual. It says nothing of this lab, and someone who cannot sign in needs it too, so it is public."""

from django.contrib.auth.decorators import login_not_required
from django.http import FileResponse, Http404, HttpRequest, HttpResponseBase
from django.shortcuts import render
from django.views.decorators.http import require_safe

from gpuportal.manual import pages


@login_not_required
@require_safe
def manual(request: HttpRequest, path: str = "index.md") -> HttpResponseBase:
    if path in pages.titles():
        context = {"page": pages.rendered(path), "path": path, "contents": pages.contents()}
        return render(request, "manual.html", context)
    if image := pages.images().get(path):
        return FileResponse(image.open("rb"))
    raise Http404
