import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import io.unitycatalog.server.UnityCatalogServer;
import io.unitycatalog.server.service.credential.CloudCredentialVendor;
import io.unitycatalog.server.service.credential.aws.AwsCredentialVendor;
import io.unitycatalog.server.utils.ServerProperties;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.Iterator;
import software.amazon.awssdk.core.SdkRequest;
import software.amazon.awssdk.core.interceptor.Context;
import software.amazon.awssdk.core.interceptor.ExecutionAttributes;
import software.amazon.awssdk.core.interceptor.ExecutionInterceptor;
import software.amazon.awssdk.services.sts.StsClient;
import software.amazon.awssdk.services.sts.model.AssumeRoleRequest;

/** Starts the server on loopback. Its own main method adds a second port, on every interface. */
class Loopback {
    public static void main(String[] arguments) {
        var properties = new ServerProperties(UnityCatalogServer.SERVER_PROPERTIES_FILE);
        var aws = new AwsCredentialVendor(properties, () ->
                StsClient.builder().overrideConfiguration(it -> it.addExecutionInterceptor(new WithoutKms())));
        UnityCatalogServer.builder()
                .port(Integer.parseInt(arguments[0]))
                .serverProperties(properties)
                .credentialOperations(new CloudCredentialVendor(aws, null, null))
                .build()
                .start();
    }

    /** MinIO refuses the statement about encryption keys in the policy of temporary credentials. */
    static class WithoutKms implements ExecutionInterceptor {
        @Override
        public SdkRequest modifyRequest(Context.ModifyRequest context, ExecutionAttributes attributes) {
            var request = (AssumeRoleRequest) context.request();
            try {
                JsonNode policy = new ObjectMapper().readTree(request.policy());
                for (Iterator<JsonNode> each = policy.get("Statement").iterator(); each.hasNext(); ) {
                    if (each.next().get("Action").toString().contains("kms:")) {
                        each.remove();
                    }
                }
                return request.toBuilder().policy(policy.toString()).build();
            } catch (IOException error) {
                throw new UncheckedIOException(error);
            }
        }
    }
}
