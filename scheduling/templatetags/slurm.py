from django import template

from scheduling.associations.installations import installation_of, slurm_clusters

register = template.Library()


@register.simple_tag
def slurm_writing() -> list[bool]:
    """For each Slurm, whether the portal may add accounts and users to it."""
    return [installation_of(clusters).may_write for clusters in slurm_clusters().values()]
