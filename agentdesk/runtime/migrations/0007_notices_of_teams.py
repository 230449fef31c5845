from django.db import migrations

import traces.fields


class Migration(migrations.Migration):
    dependencies = [("runtime", "0006_passkeys")]
    operations = [migrations.AddField("notice", "agents", traces.fields.PayloadField(default=list))]
